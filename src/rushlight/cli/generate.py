"""`rushlight generate`."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Annotated

import typer

from rushlight.cli import options, terminal
from rushlight.cli.texts import STANDARD_INPUT, lines_of, read_text
from rushlight.errors import InputError
from rushlight.tasks.chat import ChatTemplate
from rushlight.tasks.generation.request import DEFAULT_MAX_TOKENS, find_recipe, generate
from rushlight.tasks.generation.stream import Generation
from rushlight.tasks.generation.vocabulary import Prompt
from rushlight.tasks.refusals import NoChat, NoText


@options.spliced
def command(
    opening: options.Opening,
    prompt: Annotated[
        str | None,
        typer.Argument(metavar="[PROMPT]", help="The text, its file, or - for standard input."),
    ] = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help=f"The most to make. By default, the model's limit, or {DEFAULT_MAX_TOKENS}.",
        ),
    ] = None,
    temperature: Annotated[
        float | None, typer.Option(metavar="T", help="0 is greedy. By default, the model's own.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Draw from the K likeliest tokens.")
    ] = None,
    top_p: Annotated[
        float | None, typer.Option(metavar="P", help="Draw from the likeliest share P.")
    ] = None,
    repetition_penalty: Annotated[
        float | None, typer.Option(metavar="R", help="Above 1, discourage repeated tokens.")
    ] = None,
    num_beams: Annotated[
        int | None, typer.Option(metavar="N", help="Search with N beams. By default, the model's.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Make draws repeatable.")] = None,
    stop: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="End before this text or token. May be repeated."),
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Skip the chat template.")] = False,
    system: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A system message, or its file.")
    ] = None,
    chat: Annotated[
        bool, typer.Option("--chat", help="Reply to each line of standard input in turn.")
    ] = False,
) -> None:
    """Stream text from a language model."""
    if prompt is None and not chat:
        raise typer.BadParameter("give a prompt, or --chat")
    if raw and (chat or system is not None):
        raise typer.BadParameter("--chat and --system need the chat template, which --raw skips")
    if system == STANDARD_INPUT and (chat or prompt == STANDARD_INPUT):
        raise typer.BadParameter("standard input can be read only once")
    model = opening.load()
    find_recipe(model)
    if (chat or system is not None) and ChatTemplate.find(model.program.assets) is None:
        NoText.enforce(model.program.assets)
        NoChat.enforce(model.program.assets)
        raise InputError("This model has no chat template. Leave out --chat and --system.")
    start = partial(
        generate,
        model,
        max_tokens=DEFAULT_MAX_TOKENS if max_tokens is None else max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
        num_beams=num_beams,
        seed=seed,
        stop=stop,
        raw=raw,
    )
    prompt = None if prompt is None else read_text(prompt)
    messages = [] if system is None else [{"role": "system", "content": read_text(system)}]
    if chat:
        _converse(start, messages, chain([] if prompt is None else [prompt], _turns()))
    elif prompt is not None:
        request: Prompt = [*messages, {"role": "user", "content": prompt}] if messages else prompt
        _show(start(request), ends_line=sys.stdout.isatty())


def _converse(
    start: Callable[[Prompt], Generation], messages: list[dict[str, str]], turns: Iterator[str]
) -> None:
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        reply = start(messages)
        _show(reply, ends_line=True)
        messages.append({"role": "assistant", "content": reply.text})


def _turns() -> Iterator[str]:
    lines = lines_of(STANDARD_INPUT)
    while True:
        if sys.stdin.isatty():
            terminal.note("> ", end="")
        if not (line := next(lines, "")):
            return
        if line.strip():
            yield line.rstrip("\r\n")


def _show(generation: Generation, ends_line: bool) -> None:
    for piece in generation:
        terminal.stream(piece)
    if ends_line:
        terminal.stream("\n")
    else:
        terminal.note("")  # the text may still reach the same screen, through a pipe
    if generation.finish_reason == "context":
        terminal.warn("The context is full. To go on, compile with a longer --context.")
    terminal.note(_describe_rates(generation))


def _describe_rates(generation: Generation) -> str:
    def rate(count: int, seconds: float) -> str:
        return f", {count / seconds:.1f} tokens/s" if count > 0 and seconds else ""

    prompt, reused, made = (
        len(generation.prompt_tokens),
        generation.reused_tokens,
        generation.tokens,
    )
    return (
        f"prompt: {prompt} tokens{f' ({reused} cached)' if reused else ''}"
        f"{rate(prompt - reused, generation.prefill_seconds)}; "
        f"generated: {len(made)} tokens{rate(len(made) - 1, generation.decode_seconds)}"
        f"{'; stopped by --max-tokens' if generation.finish_reason == 'max_tokens' else ''}"
    )
