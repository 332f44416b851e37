-- JSON is text, kept as it was written
CREATE TABLE note (id INT PRIMARY KEY, doc JSON, fixed JSON NOT NULL DEFAULT '{"b":1,  "a":2}');
INSERT INTO note (id, doc) VALUES (1, '{"z": 1.50,"a":"🦉"}'), (2, NULL), (3, 'null');
-- stream
INSERT INTO note SELECT id + 100, doc, fixed FROM note;
UPDATE note SET doc = JSON_SET(doc, '$.a', 2) WHERE id = 1;
