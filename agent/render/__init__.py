"""From text and displays to styled lines. Nothing here touches the terminal."""
