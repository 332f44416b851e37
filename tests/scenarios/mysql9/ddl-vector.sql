-- Vector columns are created, added and widened
CREATE TABLE picture (id INT PRIMARY KEY);
INSERT INTO picture VALUES (1);
-- stream
ALTER TABLE picture ADD look VECTOR(2);
INSERT INTO picture VALUES (2, TO_VECTOR('[1, 2]'));
ALTER TABLE picture MODIFY look VECTOR(4);
INSERT INTO picture VALUES (3, TO_VECTOR('[1, 2, 3, 4]'));
CREATE TABLE sound (tone VECTOR(2), n INT);
INSERT INTO sound VALUES (TO_VECTOR('[5, 6]'), 1), (TO_VECTOR('[5, 6]'), 1), (NULL, 2);
DELETE FROM sound WHERE n = 1 LIMIT 1;
