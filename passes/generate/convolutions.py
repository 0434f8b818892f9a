def generate_convolutions(function, context): pass
