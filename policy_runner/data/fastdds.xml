<?xml version="1.0" encoding="UTF-8"?>
<!-- Keeps Fast DDS 3 from announcing its types, which crashes a Cyclone DDS 0.10 process such as Unitree's SDK. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <participant profile_name="policy_runner" is_default_profile="true">
      <rtps>
        <propertiesPolicy>
          <properties>
            <property>
              <name>fastdds.type_propagation</name>
              <value>disabled</value>
            </property>
          </properties>
        </propertiesPolicy>
      </rtps>
    </participant>
  </profiles>
</dds>
