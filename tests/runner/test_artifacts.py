import pytest

from chargeproof.runner.artifacts import from_the_job_alone

JOB = "job_0123456789abcdef"


@pytest.mark.parametrize(
    ("path", "job", "guessed"),
    [
        (f"/files/{JOB}.txt", JOB, f"/files/{JOB}.txt"),
        (f"/9f8e7d6c5b4a3f2e/{JOB}", JOB, f"/af8e7d6c5b4a3f2e/{JOB}"),
        (f"/{JOB}-9f8e7d6c5b4a3f2e", JOB, f"/{JOB}a9f8e7d6c5b4a3f2e"),
        (f"/artifacts/{JOB}/xK3dP9", JOB, f"/artifacts/{JOB}/aK3dP9"),
        ("/files/9f8e7d6c5b4a3f2e", JOB, None),
        ("/files/9f8e7d6c5b4a3f2e", "7", None),
        ("/7/9f8e7d6c7b4a7f2e", "7", "/7/af8e7d6c7b4a7f2e"),
        ("/files/latest", "", None),
    ],
)
def test_a_guessed_link_keeps_only_what_the_jobs_id_gives(path, job, guessed):
    origin = "https://long-name-of-a-host.example"
    assert from_the_job_alone(origin + path, job) == (guessed and origin + guessed)
