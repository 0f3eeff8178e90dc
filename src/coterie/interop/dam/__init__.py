"""NVFlare's DAM buffers. They carry opened histograms, so the sealed learner never uses them."""
