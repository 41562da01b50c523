"""The OpenAPI 3.1 document, made from the routes' signatures and docstrings."""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from aiohttp import web

from streamer.engine.events import Update
from streamer.server.http.access import Role
from streamer.server.http.enrolling import EnrollmentStart, Progress
from streamer.server.http.errors import STATUSES
from streamer.server.http.glossary import FIELDS
from streamer.server.http.routes import Handler, Route
from streamer.server.http.streaming import CallClaim, CallEnroll, CallStart
from streamer.transports.messages import Failure, Ready

Json = dict[str, Any]
_SOCKET_MESSAGES = (CallStart, CallClaim, CallEnroll, Ready, Update, EnrollmentStart, Progress)
_AUDIO_BODY = (
    "The audio file itself, not a form: WAV, FLAC, MP3, M4A, Ogg, WebM or AMR. "
    "With curl, use `--data-binary`, since `-d` drops some of a file's bytes."
)
_EXAMPLES = {"name": "alice", "group": "household", "id": "CALL_ID", "claim": "alice"}
_BODY_EXAMPLES = _EXAMPLES | {"call_ids": ["CALL_ID"]}


def document(routes: Sequence[Route], sockets: Mapping[str, Handler]) -> Json:
    """OpenAPI cannot describe a WebSocket, so those stand in `x-websockets` and their messages among the schemas."""
    schemas: Json = {}

    def schema(kind: Any) -> Json:
        (own,), named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        schemas.update(named)
        return own

    def as_json(kind: Any) -> Json:
        return {"content": {"application/json": {"schema": schema(kind)}}}

    paths: dict[str, Json] = {}
    for route in routes:
        operation = paths.setdefault(route.path, {})[route.method.lower()] = _words(route.handler)
        operation |= {"operationId": route.handler.__name__, "tags": [route.section]}
        operation["security"] = [{role.name.lower(): []} for role in Role if role >= route.role > Role.ANYONE]
        operation["parameters"] = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", route.path)
        ] + [_parameter(field, schema(field.type)) for field in route.parameters]
        operation["x-codeSamples"] = [{"lang": "Shell", "source": _curl_example(route)}]
        if "audio" in route.types:
            audio = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
            operation["requestBody"] = {"required": True, "description": _AUDIO_BODY, "content": audio}
        elif "body" in route.types:
            operation["requestBody"] = {"required": True, **as_json(route.types["body"])}
        answer = route.types["return"]
        operation["responses"] = {
            str(route.status): {"description": "Done."}
            | ({} if answer in (type(None), web.Response) else as_json(answer)),
            "default": {"description": "An error.", **as_json(Failure)},
        }
    for message in _SOCKET_MESSAGES:
        schema(message)
    for named in schemas.values():
        for name, field in named.get("properties", {}).items():
            if meaning := FIELDS.get(f"{named['title']}.{name}", FIELDS.get(name)):
                field.setdefault("description", meaning)
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamer", "version": "1"},
        "paths": paths,
        "x-websockets": {path: _words(handler) for path, handler in sockets.items()},
        "x-error-codes": {str(status): list(codes) for status, codes in STATUSES.items()},
        "x-error-meanings": {code: meaning for codes in STATUSES.values() for code, meaning in codes.items()},
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "admin": bearer | {"description": "STREAMER_TOKEN"},
                "gateway": bearer | {"description": "STREAMER_GATEWAY_TOKEN"},
            },
        },
    }


def _words(handler: Handler) -> Json:
    summary, _, description = (inspect.getdoc(handler) or "").partition("\n\n")
    return {"summary": summary.rstrip("."), "description": description.replace("\n", " ")}


def _curl_example(route: Route) -> str:
    """$STREAMER_URL stands for the daemon's address, which only the reader knows."""
    words = ["curl" if route.method == "GET" else f"curl -X {route.method}"]
    if route.role > Role.ANYONE:
        words.append('-H "Authorization: Bearer $STREAMER_TOKEN"')
    if "audio" in route.types:
        words.append("--data-binary @voice.wav")
    elif "body" in route.types:
        required = (field.name for field in msgspec.structs.fields(route.types["body"]) if field.required)
        words.append(f"-d '{json.dumps({name: _BODY_EXAMPLES.get(name, name.upper()) for name in required})}'")
    path = re.sub(r"{(\w+)}", lambda field: _EXAMPLES.get(field[1], field[1].upper()), route.path)
    return " ".join([*words, f'"$STREAMER_URL{path}"'])


def _parameter(field: msgspec.structs.FieldInfo, schema: Json) -> Json:
    description = schema.pop("description", "")
    default = {} if field.default in (None, (), "") else {"default": field.default}
    return {"name": field.name, "in": "query", "description": description, "schema": schema | default}
