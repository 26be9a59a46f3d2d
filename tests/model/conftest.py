import json
import os

import pytest

from agent.core.build import configure
from agent.core.connect import connect
from agent.options import Options


@pytest.fixture
async def model_of(api):
    """`model_of(settings, env, **options)` is a model as the command would set it up, talking to `api`."""
    models = []

    def make(settings=None, env=None, **options):
        environ = {name: value for name, value in {**os.environ, **api.env, **(env or {})}.items() if value is not None}
        options = Options(environ=environ, settings=json.dumps(settings or {}), **options)
        models.append(connect(options, configure(options), None))
        return models[-1]

    yield make
    for model in models:
        await model.provider.transport.close()
