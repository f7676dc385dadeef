<?xml version="1.0" encoding="UTF-8"?>
<!-- fastdds_node.xml for a process that is restricted to localhost. ROS adds its own local
     transports to these, so a UDP transport here would defeat ROS_LOCALHOST_ONLY. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>8388608</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pixtrack" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <!-- A missed announcement delays discovery by 0.5 s instead of 3 s. -->
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
      <userTransports>
        <transport_id>large_shm</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
