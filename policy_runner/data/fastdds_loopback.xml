<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds.xml, for a simulator on the interface lo. Cyclone DDS 0.10 ignores a peer that gives no address there,
     and by itself Fast DDS gives only those of the other interfaces. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <participant profile_name="policy_runner_loopback" is_default_profile="true">
      <rtps>
        <defaultUnicastLocatorList>
          <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
        </defaultUnicastLocatorList>
        <builtin>
          <metatrafficUnicastLocatorList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </metatrafficUnicastLocatorList>
        </builtin>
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
