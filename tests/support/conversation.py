"""Reading a request body the way the API does."""

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def blocks(content):
    """Content as a list of blocks, whether it was written as a list, as a string or not at all."""
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else list(content or [])


def turns(body):
    """(role, blocks) pairs, with neighbours of one role merged."""
    merged = []
    for message in body["messages"]:
        if not merged or merged[-1][0] != message["role"]:
            merged.append((message["role"], []))
        merged[-1][1].extend(blocks(message["content"]))
    return merged


def walk(body):
    """(path, block) for every block of every message, and for those inside tool results."""
    for m, message in enumerate(body["messages"]):
        for b, block in enumerate(blocks(message["content"])):
            path = f"messages.{m}.content.{b}"
            if block["type"] == "tool_result":
                yield from ((f"{path}.content.{n}", inner) for n, inner in enumerate(blocks(block.get("content"))))
            yield path, block


def tools_by_name(body):
    """The tools of a server on the MCP connector have no name of their own, and go by the server's."""
    return {tool.get("mcp_server_name") or tool["name"]: tool for tool in body.get("tools", [])}


def of_type(content, *kinds):
    return [block for block in content if block["type"] in kinds]


def is_server_result(block):
    return block["type"].endswith("_tool_result")


def references(block):
    """The names of the deferred tools that a block loads."""
    content = block.get("content")
    if block["type"] == "tool_search_tool_result":
        content = content.get("tool_references")
    elif block["type"] != "tool_result":
        return []
    return [found["tool_name"] for found in of_type(blocks(content), "tool_reference")]


def plain_text(content):
    """All the text in some content, that of tool results included."""
    found = of_type(blocks(content), "text", "tool_result")
    return "\n".join(block["text"] if "text" in block else plain_text(block.get("content")) for block in found)
