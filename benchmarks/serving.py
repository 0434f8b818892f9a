"""Many clients on `ttc serve`, some of which leave midway. Each other answer must equal its answer alone.

    python benchmarks/serving.py MODEL.ttnn [--requests 500] [--clients 16]

Prints the server's memory as the requests go by, and fails if it grows. Needs the extra `test-serve`, and Linux.
"""

import argparse
import random
import re
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openai

PROMPTS = 25
ROUNDS = 5
MOST_GROWTH = 1.02


def metric(url: str, name: str) -> float:
    with urllib.request.urlopen(url.removesuffix("/v1") + "/metrics") as reply:
        found = re.search(rf"(?m)^{re.escape(name)} (.*)$", reply.read().decode())
    return float(found[1]) if found else 0


def load_test(url: str, requests: int, clients: int, prompts: int = PROMPTS) -> tuple[int, list[float]]:
    """How many answers differ, and the server's bytes of memory after each round."""
    client, draw = openai.OpenAI(base_url=url, api_key="none", max_retries=0), random.Random(0)
    model = client.models.list().data[0].id
    texts = ["".join(draw.choices("abcdefg ", k=draw.randint(1, 45))) for _ in range(prompts)]

    def ask(number: int, leaves: bool = False) -> str:
        settings = {"temperature": 0} if number % 2 else {"seed": number, "top_p": 0.9}
        pieces = []
        with client.completions.create(model=model, prompt=texts[number], stream=True, **settings) as chunks:
            for chunk in chunks:
                pieces.append(chunk.choices[0].text)
                if leaves:
                    break
        return "".join(pieces)

    alone, wrong, memory = list(map(ask, range(prompts))), 0, []
    with ThreadPoolExecutor(clients) as pool:
        for start in range(0, requests, size := requests // ROUNDS):
            numbers, leaving = draw.choices(range(prompts), k=size), [(start + n) % 10 == 0 for n in range(size)]
            answers = pool.map(ask, numbers, leaving)
            wrong += sum(answer != alone[n] and not left for answer, n, left in zip(answers, numbers, leaving))
            memory.append(metric(url, "process_resident_memory_bytes"))
    return wrong, memory


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--requests", type=int, default=500)
    parser.add_argument("--clients", type=int, default=16)
    given = parser.parse_args()
    with subprocess.Popen(["ttc", "serve", given.binary, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if line.startswith("Serving"))
            wrong, memory = load_test(url, given.requests, given.clients)
            left, running = (
                metric(url, 'ttc_requests_total{finish_reason="cancelled"}'),
                metric(url, "ttc_requests_running"),
            )
        finally:
            server.terminate()
        print(server.stderr.read(), end="", file=sys.stderr)
    print(
        f"{wrong} of {given.requests} answers differ; {left:.0f} were cancelled; {running:.0f} places are still taken"
    )
    print("MB of memory:", *(f"{size / 1e6:.1f}" for size in memory))
    return int(bool(wrong or running) or memory[-1] > MOST_GROWTH * memory[0])


if __name__ == "__main__":
    sys.exit(main())
