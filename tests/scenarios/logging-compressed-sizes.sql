-- Compressed transactions that share a buffer, that span several, and with an event larger than one
CREATE TABLE journal (id INT PRIMARY KEY, line LONGTEXT);
DELIMITER //
CREATE PROCEDURE write_lines(first_id INT, last_id INT)
  WHILE first_id <= last_id DO
    INSERT INTO journal VALUES (first_id, REPEAT(LEFT(SHA2(first_id, 224), 32), 10 + first_id % 7));
    SET first_id = first_id + 1;
  END WHILE//
DELIMITER ;
-- stream
SET SESSION binlog_transaction_compression = ON;
CALL write_lines(1, 200);
UPDATE journal SET line = REPEAT(LEFT(SHA2(id, 224), 32), 1500) WHERE id > 10;
CALL write_lines(201, 210);
UPDATE journal SET line = REPEAT('long ', 2000000) WHERE id = 1;
CALL write_lines(211, 220);
UPDATE journal SET line = LEFT(SHA2(line, 224), 32) WHERE id % 2;
