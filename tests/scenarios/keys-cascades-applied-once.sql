-- Whether or not the server logs what a foreign key does, it is done once. Twice would move rows on
CREATE TABLE shelf (id INT PRIMARY KEY);
CREATE TABLE box (id INT PRIMARY KEY, shelf INT, FOREIGN KEY (shelf) REFERENCES shelf (id) ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE bolt (id INT PRIMARY KEY, box INT, FOREIGN KEY (box) REFERENCES box (id) ON UPDATE CASCADE ON DELETE SET NULL);
CREATE TABLE tag (shelf INT, FOREIGN KEY (shelf) REFERENCES shelf (id) ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO shelf VALUES (2), (3), (4), (9);
INSERT INTO box VALUES (20, 2), (30, 3), (31, 3), (40, 4), (90, 9);
INSERT INTO bolt VALUES (1, 20), (2, 30), (3, 31), (4, 90);
INSERT INTO tag VALUES (2), (2), (3), (4), (9), (9);
-- stream
UPDATE shelf SET id = id - 1 ORDER BY id;
DELETE FROM shelf WHERE id = 8;
UPDATE box SET id = id - 1 ORDER BY id;
REPLACE INTO shelf VALUES (3);
INSERT INTO tag VALUES (3);
INSERT INTO shelf VALUES (1) ON DUPLICATE KEY UPDATE id = 7;
