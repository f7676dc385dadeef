"""A service call that is polled, for callers that must not block the executor."""

import math
import time
from typing import Any

from rclpy.client import Client
from rclpy.task import Future

from pixtrack_ros.errors import RequestError


class ServiceCall:
    """Sends the request once the service is discovered, since an earlier one would be lost."""

    def __init__(
        self,
        client: Client,
        request: Any,
        discovery_timeout: float = math.inf,
        response_timeout: float = math.inf,
    ) -> None:
        """Timeouts are in seconds. `response_timeout` starts when the request is sent."""
        self._client, self._request = client, request
        self._discovery_deadline = time.monotonic() + discovery_timeout
        self._response_timeout, self._sent_at = response_timeout, math.inf
        self._future: Future | None = None

    @property
    def service_name(self) -> str:
        return str(self._client.srv_name)

    def poll(self) -> Any:
        """Return the response, or None while it is pending. Raises RequestError on a timeout."""
        now = time.monotonic()
        if self._future is None:
            if self._client.service_is_ready():
                self._future, self._sent_at = self._client.call_async(self._request), now
            elif now > self._discovery_deadline:
                raise RequestError(f"{self.service_name} is not available: is its node running?")
        elif self._future.done():
            return self._future.result()
        elif now - self._sent_at > self._response_timeout:
            self.cancel()
            raise RequestError(
                f"{self.service_name} did not respond within {self._response_timeout:g} s"
            )
        return None

    def cancel(self) -> None:
        """Discard the response. The server may still execute a request that was sent."""
        if self._future is not None and not self._future.done():
            self._client.remove_pending_request(self._future)
