import subprocess
import sys

import pytest

PROGRAM = """
import sys
from mewcode.config.settings import ProviderSettings
from mewcode_steps.models.providers.endpoint import resolve
from mewcode_steps.models.providers.remote import SdkConnection

name = sys.argv[1]
SdkConnection(resolve(ProviderSettings(name="a", protocol=name, model="m", base_url="http://127.0.0.1:9")))
loaded = sum(each.startswith(f"{name}.") for each in sys.modules)
sdk = sys.modules[name]
assert all(hasattr(sdk, each) for each in sdk.__all__) and sdk.__version__ and sdk.types.shared
print(loaded)
"""


@pytest.mark.exhaustive
@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_a_connection_loads_little_of_its_sdk_and_a_plugin_still_finds_the_rest(sdk):
    assert 10 < int(subprocess.check_output([sys.executable, "-c", PROGRAM, sdk])) < 150
