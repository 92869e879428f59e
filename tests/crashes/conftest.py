import pytest

pytest.register_assert_rewrite("crashes.rules")


@pytest.fixture(scope="session")
def driver():
    from crashes.driver import Driver

    driver = Driver()
    yield driver
    driver.close()
