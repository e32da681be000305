"""Every neural method on a simulated accelerator. New methods are discovered automatically."""

import re

from support import models

INJECTED_ERRORS = {
    "host tensor": "mixes devices",
    "host index": "mixes devices",
    "host mask": "mixes devices",
    "numpy": "TypeError|RuntimeError",
}


def test_every_method_trains_stops_resumes_loads_and_solves():
    failing_cases = {f"gts,error={error}": message for error, message in INJECTED_ERRORS.items()}
    variants = ["scl,frozen_layers=1,cache_frozen=true", "scl,gru_layers=1"]
    tuned = "laptop,members=2,reader_layers=2,tuned_layers=1,tuned_epochs=2"
    valid_cases = [*models.METHODS, *variants, "deduct,no_negatives=true", tuned]
    results = models.run_on_simulated_device(*valid_cases, *failing_cases)
    for name in valid_cases:
        result = results[name]
        assert (result["devices"], result["reloads"]) == (["sim", "sim"], True), name
        assert result["stops"] == {"mathsolver": 3, tuned: 2}.get(name, 1)
        assert result["losses"][-1] < result["losses"][-2]
        assert result["solved"]
        # transformers reads each of its two masks back, to look for padding.
        assert 1 <= result["reads"] <= (3 if name == "generative" else 2), name
        assert 1 <= result["copies"] <= 5, name
    for case, message in failing_cases.items():
        assert re.search(message, results[case])
