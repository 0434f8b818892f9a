"""Runs the programs that need a remedy on TTC_DEVICE, or those named, and compares each with the CPU."""

import sys

from support.compare import check
from support.remedy_cases import CASES
from ttc.runtime.devices import find_card

failures = 0
for name in sys.argv[1:] or CASES:
    _, tolerance, function, arguments = CASES[name]
    try:
        check(function, *arguments, tolerance=tolerance, target=find_card().name)
        print(f"{name}: agrees", flush=True)
    except AssertionError as error:
        failures += 1
        print(f"{name}:", *str(error).split()[:60], flush=True)
sys.exit(failures)
