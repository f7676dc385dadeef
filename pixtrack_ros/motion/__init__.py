"""All that moves a stage, without ROS or a clock."""
