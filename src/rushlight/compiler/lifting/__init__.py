"""From a file's ATen bytecode back to the IR, with dtypes and symbolic shapes. It needs no torch.

lifter    follows the instructions, and rebuilds branches and loops
results   says what each operator gives
declared  reads the types that the file itself states
scope     collects a block's nodes, and makes sizes agree that are spelled differently
samples   finds sizes that a method accepts
weights   unpacks the weights
"""
