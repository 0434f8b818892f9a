"""What `auto_shard` makes of a decoding step in the shape of Llama 3.1 70B, from shapes alone, on t3k."""

import argparse
import resource
import sys
import time
from pathlib import Path

import ttc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.llama_shapes import LLAMA_70B, decoding_step  # noqa: E402

GIB = 1 << 30


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1)
    arguments = parser.parse_args()
    step, shapes = decoding_step(LLAMA_70B, arguments.batch)
    start = time.perf_counter()
    options = {"target": "t3k", "auto_shard": True, "experimental_enable_weight_bfp8_conversion": True}
    report = ttc.compile(step, *shapes, **options).report()
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    collectives = {name: count for name, count in report["ops"].items() if "all_" in name or "reduce_" in name}
    print(*report["sharded"], sep="\n")
    print(f"{collectives}; {report['peak_dram_bytes'] / GIB:.1f} GiB a chip")
    print(f"{seconds:.0f} s ({usage.ru_utime:.0f} s of CPU), {usage.ru_maxrss * 1024 / GIB:.2f} GiB on the host")
    sums = sum(collectives.get(name, 0) for name in ("ttnn.all_reduce", "ttnn.reduce_scatter"))
    is_tensor_parallel = sums == 2 * LLAMA_70B.layers
    return int(not is_tensor_parallel or seconds > 120 or usage.ru_maxrss * 1024 > 2e9)


if __name__ == "__main__":
    sys.exit(main())
