import time
from concurrent.futures import ThreadPoolExecutor

from qtag.jobs.runtime.context import JobContext
from qtag.jobs.runtime.writer import Lease
from qtag.schemas.settings import Settings


def test_waiting_for_one_lease_holds_no_other(tmp_path):
    def acquire_all_leases():
        with JobContext(str(tmp_path), Settings(lease_wait_seconds=60)).hold_leases(*Lease):
            return "acquired"

    with ThreadPoolExecutor(1) as pool:
        with JobContext(str(tmp_path)).hold_leases(Lease.TRAINING):
            waiting = pool.submit(acquire_all_leases)
            time.sleep(0.5)
            with JobContext(str(tmp_path), Settings(lease_wait_seconds=5)).hold_leases(*set(Lease) - {Lease.TRAINING}):
                assert not waiting.done()
        assert waiting.result() == "acquired"
