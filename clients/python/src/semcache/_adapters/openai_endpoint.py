"""Identifies the endpoint of an OpenAI client. This module must import without `openai`."""

from collections.abc import Mapping
from typing import Any

_TRANSPORT_HEADERS = {
    *("accept", "accept-encoding", "connection", "content-type", "user-agent"),
    *("idempotency-key", "traceparent", "tracestate", "x-client-request-id", "x-request-id"),
}


def is_transport_header(name: str) -> bool:
    """Whether a header changes only how an answer is delivered or traced."""
    return name.lower() in _TRANSPORT_HEADERS or name.lower().startswith(("x-stainless-", "____stainless"))


def describe_endpoint(
    client: Any, extra_headers: Mapping[str, Any], extra_query: Mapping[str, Any]
) -> dict[str, Any]:
    """The URL, headers and query, any of which can select the model. It can hold secrets: store a digest.

    The SDK puts the organization and project in the headers, and Azure's API version in the query.
    """
    # The SDK has no public accessor for its `http_client`.
    http_client = client._client
    header_layers = (http_client.headers, client.default_headers, extra_headers)
    headers = {name.lower(): value for layer in header_layers for name, value in layer.items()}
    return {
        "base_url": str(client.base_url),
        # A value that is not a string is the SDK's `Omit`.
        "headers": {
            name: value
            for name, value in headers.items()
            if isinstance(value, str | bytes) and not is_transport_header(name)
        },
        "query": {**http_client.params, **client.default_query, **extra_query},
    }
