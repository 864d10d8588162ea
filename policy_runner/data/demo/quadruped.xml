<!-- The demo robot: primitive shapes with the link lengths, masses, joint ranges and torque limits of a Unitree Go2.
     It is no digital twin: the inertias are diagonal, and the motors are ideal torque sources. -->
<mujoco model="quadruped">
  <compiler angle="radian" autolimits="true" inertiafromgeom="false"/>
  <option timestep="0.002"/>
  <statistic center="0 0 0.2" extent="1"/>

  <visual>
    <global offwidth="1280" offheight="720" azimuth="135" elevation="-18"/>
    <headlight ambient="0.42 0.42 0.44" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <map shadowclip="2.5" haze="0.2"/>
    <rgba haze="0.8 0.86 0.93 1"/>
  </visual>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.5 0.67 0.9" rgb2="1 1 1" width="64" height="384"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.4 0.47 0.56" rgb2="0.35 0.42 0.51" width="256" height="256"/>
    <material name="floor" texture="tiles" texuniform="true" texrepeat="2 2" specular="0"/>
    <material name="shell" rgba="0.95 0.95 0.96 1" specular="0.4" shininess="0.6"/>
    <material name="graphite" rgba="0.17 0.18 0.21 1" specular="0.4" shininess="0.5"/>
    <material name="orange" rgba="1 0.5 0.12 1" specular="0.3" shininess="0.5"/>
    <material name="glow" rgba="0.35 0.9 1 1" emission="1"/>
  </asset>

  <default>
    <!-- The armature also keeps a PD law stable when it is applied once a step, up to a kd of about 10. -->
    <joint axis="0 1 0" armature="0.01" damping="0.001" frictionloss="0.1"/>
    <geom contype="0" conaffinity="0" material="shell"/>
    <default class="hip"><joint axis="1 0 0" range="-1.0472 1.0472"/></default>
    <default class="front_thigh"><joint range="-1.5708 3.4907"/></default>
    <default class="rear_thigh"><joint range="-0.5236 4.5379"/></default>
    <default class="calf"><joint range="-2.7227 -0.83776"/></default>

    <!-- For the eye only. -->
    <default class="drive"><geom type="cylinder" size="0.04 0.04" zaxis="0 1 0" material="graphite"/></default>
    <default class="shoulder"><geom type="ellipsoid" size="0.052 0.028 0.052"/></default>
    <default class="hub"><geom type="ellipsoid" size="0.028 0.014 0.028" material="orange"/></default>
    <default class="thigh"><geom type="capsule" size="0.015" fromto="0 0 0 0 0 -0.2"/></default>
    <default class="thigh_cover"><geom type="ellipsoid" size="0.035 0.021 0.125" pos="0 0 -0.075"/></default>
    <default class="shin"><geom type="capsule" size="0.013" fromto="0 0 0 0.014 0 -0.13" material="graphite"/></default>
    <default class="ankle"><geom type="capsule" size="0.011" fromto="0.014 0 -0.13 0 0 -0.21" material="graphite"/></default>

    <!-- These touch the floor, and nothing else. -->
    <default class="solid">
      <geom conaffinity="1"/>
      <default class="knee"><geom size="0.021" material="graphite"/></default>
      <default class="foot"><geom size="0.022" pos="0 0 -0.213" material="orange"/></default>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.05" contype="1" material="floor"/>

    <body name="base" pos="0 0 0.445">
      <inertial mass="6.921" pos="0.0211 0 -0.0054" diaginertia="0.0245 0.0981 0.107"/>
      <freejoint name="root"/>
      <site name="imu" size="0.005"/>
      <light name="sun" mode="trackcom" directional="true" pos="0.8 -0.6 2.5" dir="-0.3 0.25 -1" diffuse="0.5 0.49 0.46"/>
      <geom class="solid" type="capsule" size="0.057" fromto="-0.2 0.03 0 0.2 0.03 0"/>
      <geom class="solid" type="capsule" size="0.057" fromto="-0.2 -0.03 0 0.2 -0.03 0"/>
      <geom type="box" size="0.2 0.03 0.057"/>
      <geom type="capsule" size="0.057" fromto="-0.2 -0.03 0 -0.2 0.03 0"/>
      <geom name="battery" type="ellipsoid" size="0.15 0.05 0.025" pos="-0.02 0 0.05" material="orange"/>
      <geom name="head" type="capsule" size="0.058" fromto="0.26 -0.022 0.018 0.26 0.022 0.018"/>
      <geom name="visor" type="capsule" size="0.038" fromto="0.288 -0.024 0.022 0.288 0.024 0.022" material="graphite"/>
      <geom name="left_eye" type="ellipsoid" size="0.006 0.009 0.012" pos="0.322 0.022 0.026" material="glow"/>
      <geom name="right_eye" type="ellipsoid" size="0.006 0.009 0.012" pos="0.322 -0.022 0.026" material="glow"/>

      <body name="FL_hip" pos="0.1934 0.0465 0">
        <inertial mass="0.678" pos="-0.0054 0.0019 0" diaginertia="0.00048 0.00088 0.0006"/>
        <joint name="FL_hip_joint" class="hip"/>
        <geom class="drive" pos="0 0.045 0"/>
        <body name="FL_thigh" pos="0 0.0955 0">
          <inertial mass="1.152" pos="-0.0037 -0.0223 -0.0327" diaginertia="0.0058 0.0058 0.001"/>
          <joint name="FL_thigh_joint" class="front_thigh"/>
          <geom class="shoulder"/>
          <geom class="hub" pos="0 0.018 0"/>
          <geom class="thigh"/>
          <geom class="thigh_cover"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <inertial mass="0.2414" pos="0.0063 0 -0.1414" diaginertia="0.00148 0.00149 0.00005"/>
            <joint name="FL_calf_joint" class="calf"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom class="ankle"/>
            <geom name="FL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="FR_hip" pos="0.1934 -0.0465 0">
        <inertial mass="0.678" pos="-0.0054 -0.0019 0" diaginertia="0.00048 0.00088 0.0006"/>
        <joint name="FR_hip_joint" class="hip"/>
        <geom class="drive" pos="0 -0.045 0"/>
        <body name="FR_thigh" pos="0 -0.0955 0">
          <inertial mass="1.152" pos="-0.0037 0.0223 -0.0327" diaginertia="0.0058 0.0058 0.001"/>
          <joint name="FR_thigh_joint" class="front_thigh"/>
          <geom class="shoulder"/>
          <geom class="hub" pos="0 -0.018 0"/>
          <geom class="thigh"/>
          <geom class="thigh_cover"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <inertial mass="0.2414" pos="0.0063 0 -0.1414" diaginertia="0.00148 0.00149 0.00005"/>
            <joint name="FR_calf_joint" class="calf"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom class="ankle"/>
            <geom name="FR_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RL_hip" pos="-0.1934 0.0465 0">
        <inertial mass="0.678" pos="0.0054 0.0019 0" diaginertia="0.00048 0.00088 0.0006"/>
        <joint name="RL_hip_joint" class="hip"/>
        <geom class="drive" pos="0 0.045 0"/>
        <body name="RL_thigh" pos="0 0.0955 0">
          <inertial mass="1.152" pos="-0.0037 -0.0223 -0.0327" diaginertia="0.0058 0.0058 0.001"/>
          <joint name="RL_thigh_joint" class="rear_thigh"/>
          <geom class="shoulder"/>
          <geom class="hub" pos="0 0.018 0"/>
          <geom class="thigh"/>
          <geom class="thigh_cover"/>
          <body name="RL_calf" pos="0 0 -0.213">
            <inertial mass="0.2414" pos="0.0063 0 -0.1414" diaginertia="0.00148 0.00149 0.00005"/>
            <joint name="RL_calf_joint" class="calf"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom class="ankle"/>
            <geom name="RL_foot" class="foot"/>
          </body>
        </body>
      </body>

      <body name="RR_hip" pos="-0.1934 -0.0465 0">
        <inertial mass="0.678" pos="0.0054 -0.0019 0" diaginertia="0.00048 0.00088 0.0006"/>
        <joint name="RR_hip_joint" class="hip"/>
        <geom class="drive" pos="0 -0.045 0"/>
        <body name="RR_thigh" pos="0 -0.0955 0">
          <inertial mass="1.152" pos="-0.0037 0.0223 -0.0327" diaginertia="0.0058 0.0058 0.001"/>
          <joint name="RR_thigh_joint" class="rear_thigh"/>
          <geom class="shoulder"/>
          <geom class="hub" pos="0 -0.018 0"/>
          <geom class="thigh"/>
          <geom class="thigh_cover"/>
          <body name="RR_calf" pos="0 0 -0.213">
            <inertial mass="0.2414" pos="0.0063 0 -0.1414" diaginertia="0.00148 0.00149 0.00005"/>
            <joint name="RR_calf_joint" class="calf"/>
            <geom class="knee"/>
            <geom class="shin"/>
            <geom class="ankle"/>
            <geom name="RR_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <motor name="FL_hip_joint" joint="FL_hip_joint" ctrlrange="-23.7 23.7"/>
    <motor name="FL_thigh_joint" joint="FL_thigh_joint" ctrlrange="-23.7 23.7"/>
    <motor name="FL_calf_joint" joint="FL_calf_joint" ctrlrange="-35.55 35.55"/>
    <motor name="FR_hip_joint" joint="FR_hip_joint" ctrlrange="-23.7 23.7"/>
    <motor name="FR_thigh_joint" joint="FR_thigh_joint" ctrlrange="-23.7 23.7"/>
    <motor name="FR_calf_joint" joint="FR_calf_joint" ctrlrange="-35.55 35.55"/>
    <motor name="RL_hip_joint" joint="RL_hip_joint" ctrlrange="-23.7 23.7"/>
    <motor name="RL_thigh_joint" joint="RL_thigh_joint" ctrlrange="-23.7 23.7"/>
    <motor name="RL_calf_joint" joint="RL_calf_joint" ctrlrange="-35.55 35.55"/>
    <motor name="RR_hip_joint" joint="RR_hip_joint" ctrlrange="-23.7 23.7"/>
    <motor name="RR_thigh_joint" joint="RR_thigh_joint" ctrlrange="-23.7 23.7"/>
    <motor name="RR_calf_joint" joint="RR_calf_joint" ctrlrange="-35.55 35.55"/>
  </actuator>

  <sensor>
    <framequat name="imu_quat" objtype="site" objname="imu"/>
    <gyro name="imu_gyro" site="imu"/>
    <accelerometer name="imu_accel" site="imu"/>
    <velocimeter name="base_lin_vel" site="imu"/>
  </sensor>
</mujoco>
