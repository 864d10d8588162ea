# Laid over the demo policy's policy.yaml, which gives the rate and the joints with their gains.
# There are no offsets or scales here: policy-export takes them from the dataset's statistics.
models:
  - inputs:
      obs:
        terms:
          - {term: joint_pos}
actions:
  - {target: position}
chunk: {horizon: 4}
