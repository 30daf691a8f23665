"""PyTorch Mobile's .ptl files, read and run without torch.

`reader` turns a file into a verified program and a module. Its records come from `archive`, their
values from `unpickler`, which makes only what `values` allows, and its bytecode from `functions`.

`engine` runs the methods, with `interpreter` for the instructions on `objects`, and `ops` for the
operators. Prepacked layers reach XNNPACK through `contexts`. A call's `arguments` are copies, and
so is the module's `state` wherever `writes` finds that the method may change it.

`inspection` describes a file, and `branches` tells migration how its `if` statements lie.
"""
