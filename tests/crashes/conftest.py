import pytest

pytest.register_assert_rewrite("crashes.rules")


def pytest_configure(config):
    config.addinivalue_line("markers", "exhaustive: the whole crash matrix, which takes minutes")


@pytest.fixture(scope="session")
def driver():
    from crashes.driver import Driver

    driver = Driver()
    yield driver
    driver.close()
