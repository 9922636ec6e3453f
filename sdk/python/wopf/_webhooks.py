"""The answers to the API server's reviews."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

from . import _codec, _failures
from ._signature import Signature
from .admission import Admission
from .context import Context
from .errors import CallError, PermanentError
from .values import Json

Call = Callable[[Signature, Json], Any]


def admit(signature: Signature, request: Json, mutates: bool, cx: Context, call: Call) -> Json:
    sent = request["object"]
    origins: _codec.Origins = {}
    whole = _codec.Decoder(origins).decode(signature.object_type, copy.deepcopy(sent))
    admission = Admission(request, signature.object_type)
    patch = []
    try:
        if call(signature, signature.arguments(cx, whole, admission)) is not None:
            raise TypeError("a webhook returns nothing; edit the object in place, or call admission.reject")
        if mutates:
            patch = list(_operations(sent, _codec.encode(whole, origins), ""))
    except Exception as error:
        # A failed call says nothing of the object. That is a failure of the webhook, on which its policy decides.
        if isinstance(error, CallError) and error.reason != CallError.NOT_FOUND:
            raise
        admission.reject("", _failures.report(error))
    return {"rejections": admission.rejections, "warnings": admission.warnings, "patch": patch}


def _operations(before: Any, after: Any, path: str) -> Iterator[Json]:
    """A JSON Patch. It replaces a list whole if the length has changed."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            place = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in after:
                yield {"op": "remove", "path": place}
            elif key not in before:
                yield {"op": "add", "path": place, "value": after[key]}
            else:
                yield from _operations(before[key], after[key], place)
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for position, (old, new) in enumerate(zip(before, after)):
            yield from _operations(old, new, f"{path}/{position}")
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield {"op": "replace", "path": path, "value": after}


def convert(signature: Signature, sent: Json, cx: Context, call: Call) -> Json:
    """For a server-side apply, the API server also has parts of objects converted, which lack required fields."""
    lacks_spec = False
    try:
        whole = _codec.decode(signature.object_type, sent)
    except PermanentError:
        whole = _codec.Decoder(fills_in=True).decode(signature.object_type, sent)
        lacks_spec = "spec" not in sent
    try:
        result: Json = _codec.encode(call(signature, signature.arguments(cx, whole)))
    except Exception:
        if not lacks_spec:
            raise
        # No stored object lacks its spec, so this is such a part, and nothing can be lost.
        result = {"metadata": sent["metadata"]}
    if lacks_spec:
        result.pop("spec", None)
    # Of the metadata, the server lets a conversion change only the labels and the annotations.
    changeable = ("labels", "annotations")
    metadata = {name: value for name, value in sent["metadata"].items() if name not in changeable}
    metadata |= {name: value for name, value in result["metadata"].items() if name in changeable and value}
    target: Any = signature.returns
    return result | {"apiVersion": target.API_VERSION, "kind": sent["kind"], "metadata": metadata}
