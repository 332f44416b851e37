-- A unique index on a long value adds a hidden column of hashes to the binlog
CREATE TABLE page (id INT PRIMARY KEY, url TEXT, UNIQUE (url));
CREATE TABLE quote (line TEXT NOT NULL, n INT, UNIQUE (line));
INSERT INTO page VALUES (1, 'a'), (2, NULL);
INSERT INTO quote VALUES ('a', 1), ('b', 2);
-- stream
INSERT INTO page VALUES (3, 'c');
UPDATE page SET url = 'b' WHERE id = 2;
UPDATE quote SET line = 'c' WHERE n = 1;
DELETE FROM quote WHERE n = 2;
