"""Ways to reach the page: in this process, or as a real server."""

import asyncio

import httpx


class InProcess(httpx.Client):
    """A client whose requests go straight to an app, through no socket."""

    def __init__(self, app, base_url="http://localhost:8000"):
        async def answer(request):
            response = await httpx.ASGITransport(app).handle_async_request(request)
            return httpx.Response(
                response.status_code, headers=response.headers, content=await response.aread()
            )

        transport = httpx.MockTransport(lambda request: asyncio.run(answer(request)))
        super().__init__(transport=transport, base_url=base_url, follow_redirects=True)
