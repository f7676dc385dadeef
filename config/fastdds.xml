<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS for large images. The default shared-memory segment, 512 kB, is smaller than
     one VGA color frame. The segment belongs to the publisher, so give this file to the camera's
     driver; pixtrack's nodes load their own profile.

     It names no UDP transport, so ROS alone decides whether images leave this machine. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pixtrack" is_default_profile="true">
    <rtps>
      <!-- The built-in transports make their segment twice this size. -->
      <listenSocketBufferSize>33554432</listenSocketBufferSize>
      <!-- When restricted to localhost, ROS disables those, and this one has priority. -->
      <userTransports>
        <transport_id>large_shm</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
