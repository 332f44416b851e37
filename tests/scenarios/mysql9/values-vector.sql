-- Vectors keep every bit, may be shorter than their column allows, and may be NULL
CREATE TABLE embedding (id INT PRIMARY KEY, v VECTOR(3), label VARCHAR(9) CHARACTER SET latin1, wide VECTOR NOT NULL, n INT UNSIGNED);
INSERT INTO embedding VALUES
  (1, TO_VECTOR('[1.5, -0.0, 3.4e38]'), 'été', TO_VECTOR('[1.17549435e-38]'), 4000000000),
  (2, NULL, NULL, TO_VECTOR(CONCAT('[', REPEAT('0.1,', 2047), '7]')), NULL),
  (3, TO_VECTOR('[0]'), '', TO_VECTOR('[0, 0]'), 0);
-- stream
INSERT INTO embedding SELECT id + 100, v, label, wide, n FROM embedding;
UPDATE embedding SET v = TO_VECTOR('[9, 8]') WHERE id = 2;
SET SESSION binlog_row_image = 'MINIMAL';
UPDATE embedding SET v = NULL WHERE id = 1;
UPDATE embedding SET n = 1 WHERE id = 101;
