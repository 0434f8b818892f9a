"""Serve a language model's binary with OpenAI's API. Needs neither PyTorch nor JAX."""

import argparse
import os
import sys

from ttc.frontends.extras import needs_extra
from ttc.models.llm.server.access import Access
from ttc.runtime.api import load
from ttc.tools.inputs import add_device_flag, positive

with needs_extra("serve"):
    from ttc.models.llm.model import LanguageModel
    from ttc.models.llm.server.app import listen, server_for

KEY_VARIABLE = "TTC_API_KEY"


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", metavar="MODEL.ttnn")
    parser.add_argument("--port", type=_count, default=8000, help="default %(default)s; 0 takes a free one")
    parser.add_argument("--host", default=Access.host, help="default %(default)s; any other needs --api-key")
    parser.add_argument("--api-key", metavar="KEY", help=f"the bearer token of clients; default ${KEY_VARIABLE}")
    parser.add_argument(
        "--max-queue", type=_count, default=Access.max_queue, metavar="N", help="waiting requests (default %(default)s)"
    )
    parser.add_argument(
        "--max-body-bytes", type=positive, default=Access.max_body_bytes, metavar="N", help="default %(default)s"
    )
    add_device_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    key = os.environ.get(KEY_VARIABLE) or None if arguments.api_key is None else arguments.api_key
    access = Access(arguments.host, key, arguments.max_body_bytes, arguments.max_queue)
    model = LanguageModel(load(arguments.binary, arguments.device))
    with listen(access, arguments.port) as listener:
        model.generate([0], max_tokens=1)  # a device that cannot run it shows now, and no client waits for the weights
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
        print(f"Serving {model.description.name} at {url}", file=sys.stderr, flush=True)
        server_for(model, access).run([listener])
    return 0
