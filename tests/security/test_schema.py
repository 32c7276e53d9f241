from tests.security.fuzzing import Fuzzer


def test_generated_requests_meet_no_server_error_and_answers_fit_the_schema(live):
    fuzzer = Fuzzer(live)
    fuzzer.run(seed=1, rounds=1, examples=3, seconds=300)
    assert not fuzzer.failures, "\n".join(fuzzer.failures.values())
    assert len(fuzzer.reached) == len(fuzzer.operations)
    assert {200, 201, 400} <= set(fuzzer.statuses)
