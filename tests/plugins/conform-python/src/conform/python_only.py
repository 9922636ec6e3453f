"""A ConfigMap with the label `python` has the function of its own name called, with its data."""

import asyncio
import hashlib
import importlib
import inspect
import os
import random
import subprocess
import threading
import urllib.request
import uuid
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import jinja2
import requests
import wopf

from .script import say

TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"))


@wopf.create("v1/ConfigMap", labels="python", attempts=1)
async def python_only(body):
    result = globals()[body.name.partition("-")[0]](**body.get("data", {}))
    say(await result if inspect.isawaitable(result) else result)


def template():
    import yaml

    from_package = jinja2.Environment(loader=jinja2.PackageLoader("conform")).list_templates()
    return [yaml.safe_load(TEMPLATES.get_template("greeting.yaml").render(name="Zoë")), from_package]


def zones():
    return datetime(2030, 7, 1, tzinfo=UTC).astimezone(ZoneInfo("Europe/Berlin")).hour


def late():
    fractions = importlib.import_module("fractions")
    return [
        str(fractions.Fraction(2, 4)),
        "é".encode("cp437").hex(),
        hashlib.pbkdf2_hmac("sha1", b"password", b"salt", 2).hex(),
    ]


def fresh():
    return [str(uuid.uuid4()), random.random()]


def clients(url, server):
    with requests.Session() as session:
        replies = [session.post(url, json={"n": n}, timeout=30).text for n in (1, 2)]
    replies.append(requests.put(url, data=iter([b"in ", b"pieces"]), timeout=30).text)
    return [*replies, urllib.request.urlopen(url).read().decode(), requests.get(server, timeout=30).text]


def refused():
    requests.get("http://127.0.0.1:1/", timeout=30)


async def together():
    order = []

    async def after(seconds, word):
        await asyncio.sleep(seconds)
        order.append(word)

    await asyncio.gather(after(0.2, "second"), after(0.001, "first"))
    return order


def printing():
    print("printed ✓")


def broken():
    return {}["missing"]


def thread():
    try:
        threading.Thread(target=print).start()
    except Exception:  # noqa: BLE001, S110 - the mistake must show even so.
        pass


def process():
    subprocess.run(["ls"], check=True)


def environment():
    return os.getenv("HOME", "a default")


def writing():
    Path("notes").write_text("a")


def unverified(server):
    requests.get(server, verify=False, timeout=30)
