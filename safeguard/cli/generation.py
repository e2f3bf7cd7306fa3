"""The options of the commands that send prompts to a chat model."""

from typing import Annotated

import typer

Model = Annotated[
    str, typer.Option("--model", "-m", help="A LiteLLM model, a Hub name or a folder.")
]
ApiBase = Annotated[str | None, typer.Option(help="The URL of the model's server.")]
System = Annotated[str | None, typer.Option(help="A system prompt.")]
MaxTokens = Annotated[int, typer.Option(min=1, help="The longest reply.")]
Temperature = Annotated[float, typer.Option(min=0, help="0 takes the likeliest words.")]
