<?xml version="1.0" encoding="UTF-8"?>
<!-- For the driver of a camera whose images cross a network, on Humble and Jazzy. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="pixtrack" is_default_profile="true">
    <rtps>
      <!-- One Ethernet packet. A larger datagram is lost with any of its packets, and the others
           occupy the receiver's IP reassembly buffer for 30 s. -->
      <propertiesPolicy><properties><property>
        <name>fastdds.max_message_size</name><value>1472</value>
      </property></properties></propertiesPolicy>
    </rtps>
  </participant>
  <data_writer profile_name="pixtrack_writer" is_default_profile="true">
    <times>
      <!-- Retransmit lost fragments at once, before the next frame replaces this one. -->
      <nackResponseDelay><sec>0</sec><nanosec>100000</nanosec></nackResponseDelay>
    </times>
  </data_writer>
</profiles>
