"""Adds to the OpenAPI description what FastAPI cannot see from a route's signature."""

from typing import Any

from fastapi import FastAPI


def complete_description(app: FastAPI) -> None:
    generated = app.openapi

    def openapi() -> dict[str, Any]:
        spec = generated()
        spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"token": []}]  # the guard checks it, before any route
        for operation in (operation for path in spec["paths"].values() for operation in path.values()):
            if stream := operation["responses"]["200"].get("content", {}).get("text/event-stream"):
                stream["schema"].pop("type", None)  # FastAPI calls it a string, beside the event's schema
        return spec

    app.openapi = openapi  # type: ignore[method-assign]
