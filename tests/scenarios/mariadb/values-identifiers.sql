-- UUID, INET4 and INET6 read as MariaDB prints them, and can be keys
CREATE TABLE host (id UUID PRIMARY KEY, four INET4, six INET6, name VARCHAR(9) CHARACTER SET cp1251, other UUID);
CREATE TABLE route (six INET6, four INET4, PRIMARY KEY (six, four));
INSERT INTO host VALUES
  ('123e4567-e89b-12d3-a456-426655440000', '10.0.0.0', '2001:db8::', 'ёж', '00000000-0000-0000-0000-000000000000'),
  ('018f4d2e-7b00-7cde-8f01-23456789ab00', '0.0.0.0', '::', NULL, 'ffffffff-ffff-ffff-ffff-ffffffffffff'),
  ('f47ac10b-58cc-4372-a567-0e02b2c3d400', '255.255.255.255', '::ffff:1.2.3.4', '', NULL),
  ('00000001-0000-1000-8000-000000000000', NULL, NULL, '', '01020304-0506-0708-090a-0b0c0d0e0f10');
INSERT INTO route VALUES
  ('::1', '0.0.0.1'), ('::1.2.3.4', '1.0.0.0'), ('1:0:2:3:4:5:6:7', '1.2.3.4'), ('1:0:0:2:0:0:0:3', '1.2.3.4'),
  ('1:0:0:2:3:0:0:4', '1.2.3.4'), ('::ffff:0:0', '1.2.3.4'), ('::0.1.0.0', '1.2.3.4'), ('::ffff', '1.2.3.4'),
  ('0:1:2:3:4:5:6:7', '1.2.3.4'), ('1:2:3:4:5:6:7:0', '1.2.3.4'), ('::fffe:1:2', '1.2.3.4');
-- stream
INSERT INTO host SELECT CONCAT(LEFT(id, 35), '1'), four, six, name, other FROM host;
UPDATE host SET name = 'уж' WHERE id = '123e4567-e89b-12d3-a456-426655440000';
DELETE FROM host WHERE id = '018f4d2e-7b00-7cde-8f01-23456789ab00';
UPDATE route SET four = '9.9.9.9';
