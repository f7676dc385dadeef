<?xml version="1.0" encoding="UTF-8"?>
<!-- The nodes' default profile, unless ROS is restricted to localhost. A segment of 8 MB holds
     several debug images, and lets six processes share the 64 MB of a container's /dev/shm. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>8388608</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <!-- Buffers a few frames from another host; limited by net.core.rmem_max. -->
      <receiveBufferSize>8388608</receiveBufferSize>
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
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
