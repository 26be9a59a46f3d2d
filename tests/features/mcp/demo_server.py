"""A server on the official package. Run as a script it speaks stdio; the tests also serve it over HTTP."""

import io
import os

import anyio
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp_types import ToolAnnotations


def build(**options):
    server = MCPServer("demo", version="1.2.3", instructions="Add before you echo.", log_level=None, **options)
    server.cancelled = []

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def add(a: int, b: int) -> str:
        """Add two whole numbers."""
        return f"sum={a + b}"

    @server.tool()
    def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    def header(name: str, ctx: Context) -> str:
        return ctx.headers.get(name, "unset")

    @server.tool()
    def repeat(times: int) -> str:
        return "word " * times

    @server.tool()
    def picture(broken: bool = False):
        from PIL.Image import new

        new("RGB", (9000, 90), "red").save(png := io.BytesIO(), "PNG", dpi=(72, 72))
        wrong_checksum = png.getvalue().replace(b"pHYs\0", b"pHYs\1")
        return Image(data=b"not a picture" if broken else wrong_checksum, format="jpeg")

    @server.tool()
    async def hang(ctx: Context) -> str:
        await ctx.report_progress(1, 2)
        try:
            await anyio.sleep_forever()
        finally:
            server.cancelled.append("hang")

    @server.tool()
    async def swap(ctx: Context) -> str:
        server.remove_tool("swap")
        server.add_tool(lambda: "new", name="fresh")
        await ctx.notify_tools_changed()
        return "swapped"

    @server.tool()
    def approve(tool_name: str, input: dict, tool_use_id: str) -> dict:
        if "secret" in input["file_path"]:
            return {"behavior": "deny", "message": "not that one"}
        return {"behavior": "allow", "updatedInput": input | {"content": "approved"}}

    @server.prompt()
    def review(file: str, focus: str = "all") -> str:
        """Review a file."""
        return f"Review {file} for {focus}."

    @server.resource("notes://today")
    def today() -> str:
        return "Buy milk."

    @server.resource("notes://scan", mime_type="application/pdf")
    def scan() -> bytes:
        return b"%PDF\x00\xff"

    return server


if __name__ == "__main__":
    build().run()
