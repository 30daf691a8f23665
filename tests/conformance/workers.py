"""Judges entries in other processes, so that a segmentation fault or a hang is only a verdict."""

import faulthandler
import logging
import multiprocessing
import queue
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch

from tests.conformance.judge import judge
from tests.conformance.verdicts import Outcome, Verdict
from tests.haste import hasten

_PATIENCE_SECONDS = 1800


def _prepare():
    hasten()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


def _judge_or_die(*arguments):
    faulthandler.dump_traceback_later(_PATIENCE_SECONDS, exit=True)
    try:
        return judge(*arguments)
    finally:
        faulthandler.cancel_dump_traceback_later()


class _Worker:
    def __init__(self):
        self.start()

    def start(self):
        self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)

    def judge(self, name, backends, *settings):
        try:
            return self.process.submit(_judge_or_die, name, backends, *settings).result()
        except BrokenProcessPool:
            self.start()
        if len(backends) == 1:
            return {backends[0]: Outcome(Verdict.CRASH, "the process died, or did not finish")}
        return {backend: self.judge(name, [backend], *settings)[backend] for backend in backends}


def judge_all(names, jobs, backends, *settings):
    """Yields each name, in order, with its outcome on each backend."""
    workers = [_Worker() for _ in range(jobs)]
    idle = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def judge_one(name):
        worker = idle.get()
        try:
            return name, worker.judge(name, backends, *settings)
        finally:
            idle.put(worker)

    try:
        with ThreadPoolExecutor(jobs) as threads:
            yield from threads.map(judge_one, names)
    finally:
        for worker in workers:
            worker.process.shutdown()
