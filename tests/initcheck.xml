<?xml version="1.0" encoding="utf-8"?>
<!-- For compute-sanitizer. Strings and pages are read in whole words, and the bytes around them are masked off. -->
<ComputeSanitizerOutput>
  <record>
    <kind>Initcheck</kind>
    <what>
      <text>Uninitialized __global__ memory read of size 4 bytes</text>
      <size>4</size>
    </what>
    <where><func>load_word.*</func></where>
  </record>
  <record>
    <kind>Initcheck</kind>
    <what>
      <text>Uninitialized __global__ memory read of size 8 bytes</text>
      <size>8</size>
    </what>
    <where><func>load_word.*</func></where>
  </record>
  <record>
    <kind>Initcheck</kind>
    <what>
      <text>Uninitialized __global__ memory read of size 4 bytes</text>
      <size>4</size>
    </what>
    <where><func>bits_at.*</func></where>
  </record>
  <record>
    <kind>Initcheck</kind>
    <what>
      <text>Uninitialized __global__ memory read of size 8 bytes</text>
      <size>8</size>
    </what>
    <where><func>bits_at.*</func></where>
  </record>
</ComputeSanitizerOutput>
