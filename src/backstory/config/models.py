"""Where the embedding model's files are."""

import os
from pathlib import Path
from typing import NamedTuple

from backstory.config import settings
from backstory.config.home import home
from backstory.model.errors import ModelUnavailable
from backstory.model.names import escape

OFF = "off"
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"


class ModelFiles(NamedTuple):
    name: str
    weights: Path
    tokenizer: Path

    @property
    def identity(self) -> str:
        """Vectors are comparable only if this is the same."""
        return f"{self.name} {self.weights.stat().st_size}"


def chosen() -> str | None:
    name = os.environ.get("BACKSTORY_EMBEDDING_MODEL") or settings.load().embedding_model
    return None if name.lower() == OFF else name


def is_folder(name: str) -> bool:
    return name.startswith(("/", "~", "."))


def present(name: str) -> ModelFiles | None:
    """Uses no network."""
    folder = Path(name).expanduser() if is_folder(name) else _link(name)
    weights = next((folder / path for path in _WEIGHTS if (folder / path).is_file()), None)
    if weights and (folder / _TOKENIZER).is_file():
        return ModelFiles(name, weights, folder / _TOKENIZER)
    return None


def fetched(name: str, show_progress: bool) -> ModelFiles:
    """Download it from the Hugging Face hub, unless it is here."""
    if not (found := present(name)) and not is_folder(name):
        link = _link(name)
        link.parent.mkdir(parents=True, exist_ok=True)
        fresh = link.with_name(f".{os.getpid()}.tmp")
        fresh.symlink_to(_download(name, show_progress))
        fresh.replace(link)
        found = present(name)
    if not found:
        raise ModelUnavailable(
            f"{name} does not hold an embedding model.",
            hint=f"It needs {_TOKENIZER}, and one of {', '.join(_WEIGHTS)}.",
        )
    return found


def _link(name: str) -> Path:
    """To the hub's own cache, whose library takes longer to load than a search."""
    return home() / "models" / escape(name)


def _download(name: str, show_progress: bool) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    import huggingface_hub
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not show_progress:
        disable_progress_bars()
    try:
        if not huggingface_hub.try_to_load_from_cache(name, _TOKENIZER):
            # One try: offline, a download goes on trying for half a minute, or for six.
            address = huggingface_hub.hf_hub_url(name, _TOKENIZER)
            huggingface_hub.get_hf_file_metadata(address)
        first = Path(huggingface_hub.hf_hub_download(name, _TOKENIZER))
        for path in _WEIGHTS:
            try:
                huggingface_hub.hf_hub_download(name, path, revision=first.parent.name)
                break
            except RemoteEntryNotFoundError:
                continue
    except Exception as error:  # Its errors, and its HTTP client's, share no base class.
        raise ModelUnavailable(
            f"The embedding model {name} cannot be downloaded ({type(error).__name__}).",
            hint="Run `backstory index` when you are online, or name a folder with "
            "`backstory setup --embedding-model`.",
        ) from None
    return first.parent
