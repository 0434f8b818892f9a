"""Files that `torch.export.save` wrote.

`torch.export.load` unpickles weights, constants and sample inputs, evaluates the text of sizes and guards, and puts the
file's names into generated code. So the file is read here as data, and its ops are called to export them afresh.
"""
