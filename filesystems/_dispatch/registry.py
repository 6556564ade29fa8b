"""Which backend serves a scheme, and with which options."""

import functools
import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from filesystems._base.config import external_config, normal_target
from filesystems._base.forking import delaying_forks
from filesystems._dispatch.abilities import has_parameter
from filesystems._dispatch.loading import declared_schemes, entry_points, load_entry_point, run_module
from filesystems._dispatch.stack import Stack
from filesystems._dispatch.validation import check_backend, check_factory, check_options
from filesystems.errors import PluginError, UnsupportedError
from filesystems.ops import Backend
from filesystems.uri import LOCAL_SCHEME, new_variant_name

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Factory: TypeAlias = Callable[..., Backend]
Amend: TypeAlias = Callable[[dict[str, Any]], dict[str, Any]]

SCHEMES_GROUP = "filesystems.schemes"
DEFAULTS_GROUP = "filesystems.default_schemes"
"""Like `SCHEMES_GROUP`, but any plugin may take the scheme. A factory gets the scheme before its options, and
its `None` asks a fallback."""
FALLBACKS_GROUP = "filesystems.fallbacks"
"""Entry points asked about a scheme that no plugin claims. Each returns a factory for it, or `None`."""
_LOCAL_PLUGIN = "filesystems_local"
"""Known without its entry point, since finding those takes a quarter of a short program's time."""


class Registry:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._factories: dict[str, Factory] = {}
        self._options: dict[str, dict[str, Any]] = {}
        self._backends: dict[str, tuple[dict[str, Any], Stack]] = {}
        """By scheme or bucket: the options, and the plugin's backend that was made from them."""
        self._layered: dict[str, Stack] = {}
        """By scheme or bucket: its backend with its layers."""
        self._variants: dict[str, tuple[str, Amend]] = {}
        self._takes_layers: dict[str, bool] = {}
        self._has_local_plugin = True
        self._configured_plugins: set[str] = set()
        self._inherited: list[Stack] = []
        self.temporary_layers: dict[str, list[object]] = {}
        """By scheme: layers that go outside the configured ones, while a test injects faults."""

    @functools.cached_property
    def _installed(self) -> dict[str, list["EntryPoint"]]:
        found: dict[str, list[EntryPoint]] = {}
        claims, defaults = entry_points(SCHEMES_GROUP, DEFAULTS_GROUP)
        for point in claims:
            found.setdefault(point.name.lower(), []).append(point)
        for point in defaults:
            found.setdefault(point.name.lower(), [point])
        return found

    def _is_default(self, scheme: str) -> bool:
        points = self._installed.get(scheme, [])
        return scheme not in self._factories and any(point.group == DEFAULTS_GROUP for point in points)

    def register(self, scheme: str, factory: Factory) -> None:
        check_factory(scheme, factory)
        with self._lock:
            if (scheme in self._factories or scheme in self._installed) and not self._is_default(scheme):
                raise PluginError(f"The scheme {scheme!r} is already registered: unregister it first")
            self._factories[scheme] = factory
            self._retire(scheme)

    def unregister(self, scheme: str) -> None:
        with self._lock:
            if scheme not in self.schemes():
                raise self._unknown(scheme)
            if self._factories.pop(scheme, None) is None:
                del self._installed[scheme]
                self._has_local_plugin &= scheme != LOCAL_SCHEME
            self._retire(scheme)

    def schemes(self) -> list[str]:
        with self._lock:
            self._load_configured_plugins()
            return sorted({*self._factories, *self._installed})

    def configure(self, target: str, options: dict[str, Any]) -> None:
        with self._lock:
            self._options[normal_target(target)] = options

    def add_variant(self, scheme: str, amend: Amend) -> str:
        """An unlisted second name for a scheme, with backends of its own. `amend` changes their options."""
        name = new_variant_name(scheme)
        with self._lock:
            self._variants[name] = scheme, amend
        return name

    def load_plugin(self, source: str) -> list[str]:
        with self._lock:
            before = set(self._factories)
            try:
                declared = declared_schemes(source)
                if not isinstance(declared, dict) or not (declared or self._factories.keys() - before):
                    raise PluginError(f"The plugin {source!r} must define SCHEMES = {{scheme: factory}}")
                for scheme, factory in declared.items():
                    self.register(scheme.lower(), factory)
            except BaseException:
                for scheme in self._factories.keys() - before:
                    self.unregister(scheme)
                raise
            return sorted(self._factories.keys() - before)

    def stack(self, name: str, bucket: str) -> Stack:
        """The backend and layers of a bucket. Buckets with no options of their own use the scheme's."""
        with self._lock:
            scheme, amend = self._variant(name)
            target = f"{name}://{bucket}"
            shared, own = self._options_of(scheme, f"{scheme}://{bucket}")
            options = amend(shared | own)
            layers = self._take_layers(scheme, options) + self.temporary_layers.get(scheme, [])
            # A bucket that sets only layers shares its scheme's backend: a second memory:// would be empty.
            bottom = self._bottom(target if own.keys() & options.keys() else name, scheme, options)
            key = target if own else name
            stack = self._layered.get(key, bottom)
            stack = self._layered[key] = (stack if stack.bottom is bottom else bottom).with_layers(layers)
            return stack

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        # Kept alive, so that no finaliser closes a connection that the parent still uses.
        self._inherited += [*self._layered.values(), *(stack for _, stack in self._backends.values())]
        self._layered = {key: stack for key, stack in self._layered.items() if not stack.holds_connections}
        self._backends = {key: made for key, made in self._backends.items() if not made[1].holds_connections}

    def _variant(self, name: str) -> tuple[str, Amend]:
        """The scheme that a name stands for, and how it changes the options."""
        return self._variants.get(name, (name, dict))

    def _take_layers(self, scheme: str, options: dict[str, Any]) -> list[object]:
        """Remove the layers from `options`, unless the plugin has an option of that name itself."""
        if "layers" not in options or self._has_layers_option(scheme):
            return []
        layers = options.pop("layers")
        if not isinstance(layers, list | tuple):
            raise ValueError(f"The option 'layers' of {scheme}:// must be a list, even for one layer")
        return list(layers)

    def _has_layers_option(self, scheme: str) -> bool:
        if scheme not in self._takes_layers:
            self._takes_layers[scheme] = has_parameter(self.factory_of(scheme), "layers")
        return self._takes_layers[scheme]

    def _bottom(self, key: str, scheme: str, options: dict[str, Any]) -> Stack:
        if key in self._backends and self._backends[key][0] != options:
            self._close(key)
        if key not in self._backends:
            self._backends[key] = options, Stack(self._make(scheme, options))
        return self._backends[key][1]

    def _options_of(self, *targets: str) -> list[dict[str, Any]]:
        external = external_config().options
        return [external.get(target, {}) | self._options.get(target, {}) for target in targets]

    @delaying_forks()
    def _make(self, scheme: str, options: dict[str, Any]) -> Backend:
        factory = self.factory_of(scheme)
        check_options(scheme, factory, options)
        backend: Backend | None = factory(**options)
        if backend is None and self._is_default(scheme):
            backend = self._fallback(scheme)(**options)
        check_backend(f"The plugin for {scheme!r}", backend)
        return cast(Backend, backend)

    def factory_of(self, scheme: str) -> Factory:
        self._load_configured_plugins()
        if scheme in self._factories:
            return self._factories[scheme]
        if scheme == LOCAL_SCHEME and self._has_local_plugin:
            return cast(Factory, run_module(_LOCAL_PLUGIN)["LocalBackend"])
        if scheme in self._installed:
            factory = _load_installed(scheme, self._installed[scheme])
            return functools.partial(factory, scheme) if self._is_default(scheme) else factory
        return self._fallback(scheme)

    def _fallback(self, scheme: str) -> Factory:
        for point in entry_points(FALLBACKS_GROUP)[0]:
            factory: Factory | None = load_entry_point(point, scheme)(scheme)
            if factory is not None:
                return factory
        raise self._unknown(scheme)

    def _load_configured_plugins(self) -> None:
        for source in external_config().plugins:
            if source not in self._configured_plugins:
                self._configured_plugins.add(source)
                self.load_plugin(source)

    def _unknown(self, scheme: str) -> UnsupportedError:
        return UnsupportedError(f"No plugin serves {scheme}:// (known schemes: {', '.join(self.schemes())})")

    def _retire(self, scheme: str) -> None:
        self._takes_layers.pop(scheme, None)
        for key in [key for key in self._backends if self._variant(key.partition("://")[0])[0] == scheme]:
            self._close(key)

    def _close(self, key: str) -> None:
        _, bottom = self._backends.pop(key)
        for user in [user for user, stack in self._layered.items() if stack.bottom is bottom]:
            self._layered.pop(user).with_layers([])
        bottom.close_top()


def _load_installed(scheme: str, points: list["EntryPoint"]) -> Factory:
    claimants = sorted({point.value for point in points})
    if len(claimants) > 1:
        raise PluginError(
            f"Several installed plugins claim {scheme!r}: {', '.join(claimants)}. Uninstall all but one"
        )
    factory: Factory = load_entry_point(points[0], scheme)
    check_factory(scheme, factory)
    return factory


registry = Registry()
os.register_at_fork(after_in_child=registry.after_fork)
