# rsl_rl's settings. train.py copies this file to RUN/params/, where policy-export looks for it.
seed: 0
num_steps_per_env: 32
max_iterations: 800
save_interval: 50
obs_groups:
  actor: [policy]
  critic: [truth, situation]
actor:
  class_name: MLPModel
  hidden_dims: [128, 64]
  activation: elu
  obs_normalization: true
  distribution_cfg: {class_name: GaussianDistribution, init_std: 0.35}
critic:
  class_name: MLPModel
  hidden_dims: [128, 64]
  activation: elu
  obs_normalization: true
algorithm:
  class_name: PPO
  num_learning_epochs: 4
  num_mini_batches: 4
  learning_rate: 0.00025  # the actor's, at the start
  schedule: fixed  # train.py lowers it
  gamma: 0.97
  lam: 0.93
  entropy_coef: 0.001
  use_clipped_value_loss: false
  symmetry_cfg:
    data_augmentation_func: symmetry:with_mirror_images
    use_data_augmentation: false
    use_mirror_loss: true
    mirror_loss_coeff: 1.0
