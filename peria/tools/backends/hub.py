"""Loading transformers models for the tools."""

from typing import Any

from peria.errors import Unavailable, one_line

_loaded: dict[tuple[str, str], tuple[Any, Any] | Unavailable] = {}


def load(setting: str, name: str, auto_class: str, processor_class: str = "AutoProcessor") -> tuple[Any, Any]:
    """A processor and its model. A failure is remembered too, so that each call does not wait for the network."""
    if (name, auto_class) not in _loaded:
        import transformers

        from peria.devices import pick_device, quiet_transformers

        try:
            with quiet_transformers():
                processor = getattr(transformers, processor_class).from_pretrained(name)
                model = getattr(transformers, auto_class).from_pretrained(name, dtype="float32")
            _loaded[name, auto_class] = processor, model.to(pick_device()).eval().requires_grad_(False)
        except Exception as error:
            cause = f"{name} cannot load ({one_line(error, 120)}); check the network, or set backends.{setting}"
            _loaded[name, auto_class] = Unavailable(cause)
    found = _loaded[name, auto_class]
    if isinstance(found, Unavailable):
        raise Unavailable(str(found))
    return found
