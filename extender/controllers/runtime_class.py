"""Tells the webhook, which may read no cluster, whether the shares' RuntimeClass exists.

The API server refuses a pod that names one that does not. The webhook has our ConfigMap mounted.
"""

from extender.controllers.context import Context
from extender.controllers.helper_pods import helpers_config_map

INTERVAL_SECONDS = 5
_KEY = "runtime-class"


class RuntimeClassController:
    def __init__(self, context: Context) -> None:
        self._context = context

    def reconcile(self) -> None:
        api, name = self._context.api, self._context.settings.runtime_class
        usable, helpers = name if api.has_runtime_class(name) else "", helpers_config_map(self._context)
        if helpers.data.get(_KEY) != usable:
            api.patch_config_map(helpers.metadata.namespace, helpers.metadata.name, {_KEY: usable})
