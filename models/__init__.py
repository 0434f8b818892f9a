"""Applications of the compiler: `ttc.nn`, training and the zoo."""
