"""A sentence-embedding model in ONNX form, run on this machine."""

from pathlib import Path

import numpy as np
import numpy.typing as npt

from backstory.model.errors import ModelUnavailable

Vector = npt.NDArray[np.int8]
_MAX_TOKENS = 256


class Embedder:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._model = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            spec = Tokenizer.from_file(str(tokenizer))
            spec.padding, spec.truncation = None, Truncation(max_length=_MAX_TOKENS)
            self._tokenizer = spec.compile()
            self._inputs = {wanted.name for wanted in self._model.get_inputs()}
            self("A trial run.")
        except Exception as error:  # Neither library has an exception type of its own.
            raise ModelUnavailable(
                f"The embedding model at {weights} cannot be run: {str(error)[:200]}",
                hint="Choose one with `backstory setup --embedding-model`.",
            ) from None

    def __call__(self, text: str, most_tokens: int = _MAX_TOKENS) -> Vector:
        """One text at a time: in a quantised model, a vector depends on the rest of its batch."""
        tokens = list(self._tokenizer.encode(text[: 20 * _MAX_TOKENS]).ids)
        del tokens[most_tokens - 1 : -1]  # The last marks the end.
        ids = np.array([tokens], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        output = self._model.run(None, {k: v for k, v in feed.items() if k in self._inputs})[0][0]
        vector = output.mean(axis=0) if output.ndim == 2 else output
        scaled: Vector = np.round(vector / (abs(vector).max() or 1) * 127).astype(np.int8)
        return scaled
