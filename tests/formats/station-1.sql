BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE alerts (
	id INTEGER NOT NULL, 
	camera TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	text TEXT NOT NULL, 
	made BIGINT NOT NULL, 
	event BIGINT, 
	preview_of INTEGER, 
	repeats BIGINT NOT NULL, 
	queued BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "alerts" VALUES(1,'ridge','person','North ridge (ridge): person at 2026-05-01 12:05',1798899220,2,2,0,1);
CREATE TABLE cameras (
	name TEXT NOT NULL, 
	version BIGINT NOT NULL, 
	events BIGINT NOT NULL, 
	rejected BIGINT NOT NULL, 
	has_cards BOOLEAN NOT NULL, 
	wishes_changed BOOLEAN NOT NULL, 
	silent BOOLEAN NOT NULL, 
	battery_low BOOLEAN NOT NULL, 
	last_heard BIGINT, 
	contact_every BIGINT, 
	due BIGINT, 
	epoch INTEGER, 
	heartbeat BLOB, 
	PRIMARY KEY (name)
);
INSERT INTO "cameras" VALUES('ridge',7,2,0,0,0,0,0,1798899220,600,1798899820,11256099,X'13ABC1230102D80400000000000000FFFF00000000000000');
CREATE TABLE corrections (
	id INTEGER NOT NULL, 
	camera TEXT NOT NULL, 
	shift BIGINT NOT NULL, 
	first_camera_time BIGINT, 
	last_camera_time BIGINT, 
	author TEXT NOT NULL, 
	made BIGINT NOT NULL, 
	undone BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "corrections" VALUES(1,'ridge',3600,NULL,NULL,'local',1798899220,NULL);
CREATE TABLE deliveries (
	destination TEXT NOT NULL, 
	alert BIGINT NOT NULL, 
	PRIMARY KEY (destination, alert)
);
CREATE TABLE deployments (
	id INTEGER NOT NULL, 
	camera TEXT NOT NULL, 
	place TEXT NOT NULL, 
	latitude DOUBLE NOT NULL, 
	longitude DOUBLE NOT NULL, 
	zone TEXT NOT NULL, 
	start BIGINT NOT NULL, 
	"end" BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "deployments" VALUES(1,'ridge','North ridge',-1.28637,36.81723,'+03:00',1777582800,NULL);
CREATE TABLE events (
	id INTEGER NOT NULL, 
	camera TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	sequence BIGINT NOT NULL, 
	received BIGINT NOT NULL, 
	from_card BOOLEAN NOT NULL, 
	camera_time BIGINT, 
	record TEXT NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT events_identity UNIQUE (camera, epoch, sequence)
);
INSERT INTO "events" VALUES(1,'ridge',11256099,1,1798899220,0,1777636800,'{"time":"2026-05-01T12:00:00","duration":0,"frames":2,"bundle":"0a0b0c0d","sightings":[{"kind":1,"taxon":2,"count":1,"confidence":0.9,"taxon_confidence":0.8,"boxes":[[0.2,0.4,0.2,0.2]]}],"time_trusted":true}');
INSERT INTO "events" VALUES(2,'ridge',11256099,2,1798899220,0,1777637100,'{"time":"2026-05-01T12:05:00","duration":0,"frames":2,"bundle":"0a0b0c0d","sightings":[{"kind":2,"taxon":0,"count":1,"confidence":0.9,"taxon_confidence":0.0,"boxes":[[0.2,0.4,0.2,0.2]]}],"time_trusted":true}');
CREATE TABLE journals (
	camera TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	complete BIGINT NOT NULL, 
	stints BIGINT NOT NULL, 
	PRIMARY KEY (camera, epoch)
);
INSERT INTO "journals" VALUES('ridge',11256099,2,1);
CREATE TABLE logins (
	token_hash TEXT NOT NULL, 
	name TEXT NOT NULL, 
	expires BIGINT, 
	PRIMARY KEY (token_hash)
);
CREATE TABLE losses (
	camera TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	first BIGINT NOT NULL, 
	last BIGINT NOT NULL, 
	PRIMARY KEY (camera, epoch, first)
);
CREATE TABLE names (
	camera TEXT NOT NULL, 
	bundle TEXT NOT NULL, 
	taxon INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (camera, bundle, taxon)
);
INSERT INTO "names" VALUES('ridge','0a0b0c0d',1,'{"name":"mammal","scientific_name":"Mammalia","rank":"class"}');
INSERT INTO "names" VALUES('ridge','0a0b0c0d',2,'{"name":"red fox","scientific_name":"Vulpes vulpes","rank":"species"}');
INSERT INTO "names" VALUES('ridge','0a0b0c0d',3,'{"name":"deer","scientific_name":"Cervidae","rank":"family"}');
INSERT INTO "names" VALUES('ridge','0a0b0c0d',4,'{"name":"badger","scientific_name":"Meles meles","rank":"species"}');
INSERT INTO "names" VALUES('ridge','0a0b0c0d',5,'{"name":"wild boar","scientific_name":"Sus scrofa","rank":"species"}');
CREATE TABLE observations (
	event BIGINT NOT NULL, 
	ordinal INTEGER NOT NULL, 
	camera TEXT NOT NULL, 
	deployment BIGINT, 
	kind INTEGER NOT NULL, 
	species TEXT, 
	awaits_name BOOLEAN NOT NULL, 
	count BIGINT NOT NULL, 
	confidence DOUBLE, 
	viewpoint TEXT, 
	reviewed BOOLEAN NOT NULL, 
	local_time BIGINT, 
	utc_offset INTEGER, 
	duration BIGINT NOT NULL, 
	badly_timed BOOLEAN NOT NULL, 
	PRIMARY KEY (event, ordinal)
)
 WITHOUT ROWID

;
INSERT INTO "observations" VALUES(1,0,'ridge',1,1,'badger',0,2,NULL,'left',1,1777640400,10800,0,0);
INSERT INTO "observations" VALUES(2,0,'ridge',1,2,NULL,0,1,0.9,NULL,0,1777640700,10800,0,0);
CREATE TABLE parts (
	camera TEXT NOT NULL, 
	checksum BIGINT NOT NULL, 
	number INTEGER NOT NULL, 
	received BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (camera, checksum, number)
);
CREATE TABLE pictures (
	id INTEGER NOT NULL, 
	event BIGINT NOT NULL, 
	name TEXT NOT NULL, 
	is_crop BOOLEAN NOT NULL, 
	width INTEGER NOT NULL, 
	height INTEGER NOT NULL, 
	may_show_person BOOLEAN NOT NULL, 
	marks TEXT NOT NULL, 
	jpeg BLOB NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(event) REFERENCES events (id)
);
INSERT INTO "pictures" VALUES(1,1,'thumbnail',0,16,12,0,'[{"kind":1,"label":"red fox","box":[0.2,0.4,0.2,0.2]}]',X'FFD8FFE000104A46494600010100000100010000FFDB004300080606070605080707070909080A0C140D0C0B0B0C1912130F141D1A1F1E1D1A1C1C20242E2720222C231C1C2837292C30313434341F27393D38323C2E333432FFDB0043010909090C0B0C180D0D1832211C213232323232323232323232323232323232323232323232323232323232323232323232323232323232323232323232323232FFC0001108000C001003012200021101031101FFC4001F0000010501010101010100000000000000000102030405060708090A0BFFC400B5100002010303020403050504040000017D01020300041105122131410613516107227114328191A1082342B1C11552D1F02433627282090A161718191A25262728292A3435363738393A434445464748494A535455565758595A636465666768696A737475767778797A838485868788898A92939495969798999AA2A3A4A5A6A7A8A9AAB2B3B4B5B6B7B8B9BAC2C3C4C5C6C7C8C9CAD2D3D4D5D6D7D8D9DAE1E2E3E4E5E6E7E8E9EAF1F2F3F4F5F6F7F8F9FAFFC4001F0100030101010101010101010000000000000102030405060708090A0BFFC400B51100020102040403040705040400010277000102031104052131061241510761711322328108144291A1B1C109233352F0156272D10A162434E125F11718191A262728292A35363738393A434445464748494A535455565758595A636465666768696A737475767778797A82838485868788898A92939495969798999AA2A3A4A5A6A7A8A9AAB2B3B4B5B6B7B8B9BAC2C3C4C5C6C7C8C9CAD2D3D4D5D6D7D8D9DAE2E3E4E5E6E7E8E9EAF2F3F4F5F6F7F8F9FAFFDA000C03010002110311003F00A1451457C31D27FFD9');
CREATE TABLE rejects (
	id INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	topic TEXT NOT NULL, 
	received BIGINT NOT NULL, 
	cause TEXT NOT NULL, 
	payload BLOB NOT NULL, 
	PRIMARY KEY (id), 
	CONSTRAINT rejects_digest UNIQUE (digest)
);
CREATE TABLE reviews (
	id INTEGER NOT NULL, 
	event BIGINT NOT NULL, 
	author TEXT NOT NULL, 
	made BIGINT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(event) REFERENCES events (id)
);
INSERT INTO "reviews" VALUES(1,1,'local',1798899220,'{"verdict":"keep","sightings":[{"species":"badger","count":2,"viewpoint":"left"}],"pictures":[1],"boxes":[{"picture":1,"sighting":0,"box":[0.1,0.1,0.5,0.5]}]}');
CREATE TABLE station (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "station" VALUES('identity','a1b628a4');
INSERT INTO "station" VALUES('listening_at','1798899220');
INSERT INTO "station" VALUES('listening_since','1798899220');
CREATE TABLE stints (
	camera TEXT NOT NULL, 
	epoch INTEGER NOT NULL, 
	number BIGINT NOT NULL, 
	duty INTEGER NOT NULL, 
	start BIGINT NOT NULL, 
	seconds BIGINT NOT NULL, 
	time_trusted BOOLEAN NOT NULL, 
	PRIMARY KEY (camera, epoch, number)
);
INSERT INTO "stints" VALUES('ridge',11256099,1,0,1777600000,86400,1);
CREATE TABLE taxa (
	name TEXT NOT NULL, 
	scientific_name TEXT NOT NULL, 
	rank TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "taxa" VALUES('mammal','Mammalia','class');
INSERT INTO "taxa" VALUES('red fox','Vulpes vulpes','species');
INSERT INTO "taxa" VALUES('deer','Cervidae','family');
INSERT INTO "taxa" VALUES('badger','Meles meles','species');
INSERT INTO "taxa" VALUES('wild boar','Sus scrofa','species');
CREATE TABLE users (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE wishes (
	id INTEGER NOT NULL, 
	event BIGINT NOT NULL, 
	camera TEXT NOT NULL, 
	ticket INTEGER NOT NULL, 
	form INTEGER NOT NULL, 
	people BOOLEAN NOT NULL, 
	author TEXT NOT NULL, 
	made BIGINT NOT NULL, 
	heartbeats INTEGER NOT NULL, 
	outcome INTEGER, 
	PRIMARY KEY (id), 
	FOREIGN KEY(event) REFERENCES events (id)
);
CREATE INDEX alerts_by_subject ON alerts (camera, subject, id);
CREATE INDEX alerts_unqueued ON alerts (queued);
CREATE INDEX deployments_by_camera ON deployments (camera);
CREATE INDEX events_by_camera_time ON events (camera, camera_time);
CREATE INDEX observations_awaiting ON observations (awaits_name, camera);
CREATE INDEX observations_by_camera ON observations (camera, event);
CREATE INDEX observations_by_kind ON observations (kind, reviewed, event);
CREATE INDEX observations_by_species ON observations (species, event);
CREATE INDEX observations_by_time ON observations (local_time, event);
CREATE INDEX ix_pictures_event ON pictures (event);
CREATE INDEX ix_reviews_event ON reviews (event);
CREATE INDEX ix_wishes_event ON wishes (event);
CREATE INDEX wishes_by_camera ON wishes (camera, outcome);
COMMIT;
