//! Tables as people save them. Each is read as it was meant, or refused with its cause.

mod properties;
mod readers;

use spargo::{
    Result,
    io::{self, Reader},
};

use self::{properties::*, readers::*};
use crate::support::*;

crate::tests! {
    Host: matrices_are_read_or_refused, samples_are_read_or_refused, gaps_keep_their_rows, locations_are_read_or_refused,
        locations_go_to_their_names, features_go_to_their_ids, edges_are_read_or_refused, entries_are_read_or_refused,
        the_flags_settle_each_doubt, no_dress_changes_a_table, no_row_is_dropped, integers_read_back;
}

fn matrices_are_read_or_refused() -> Result<()> {
    all_give(
        matrix,
        "1.5 2.5|3.5 4.5",
        &[
            "x,y\n1.5,2.5\n3.5,4.5",
            "1,5;2,5\n3,5;4,5\n",
            "\"1,5\",\"2,5\"\n\"3,5\",\"4,5\"\n",
            "sep=;\r\na;b\r\n1,5;2,5\r\n3,5;4,5\r\n;\r\n",
            ",0,1\n0,1.5,2.5\n1,3.5,4.5\n",
            "A title\n,0,1\n7,1.5,2.5\n9,3.5,4.5\n",
            ",x,y\na,1.5,2.5\nb,3.5,4.5",
            "Unnamed: 0,a,b\n0,1.5,2.5\n1,3.5,4.5\n",
            "\"\",\"V1\",\"V2\"\n\"1\",1.5,2.5\n\"2\",3.5,4.5\n",
            "\"V1\" \"V2\"\n\"1\" 1.5 2.5\n\"2\" 3.5 4.5\n",
            "\"left\" \"right\"\n\"1\" 1.5 2.5\n\"2\" 3.5 4.5\n",
            "V1\tV2\n1\t1.5\t2.5\n2\t3.5\t4.5\n",
            "id,a,b\n1,1.5,2.5\n2,3.5,4.5\n",
            "top,1.5,2.5\nbottom,3.5,4.5\n",
            "Year,2020\na,b\n1.5,2.5\n3.5,4.5\n",
            "\"1\" 1.5 2.5\n\"2\" 3.5 4.5\n",
            "a,b,Remarks\n1.5,2.5,checked\n3.5,4.5,\n",
            "Run 5 of March\n1.5 2.5\n3.5 4.5\n",
            "Loads,,,\n,,,\n,a,b,\n,1.5,2.5,\n,3.5,4.5,\n",
            "a,,b\n1.5,,2.5\n3.5,,4.5\n",
            "# say \"hello\n1.5 2.5 # first\n#0.5 0.5\n3.5 4.5\n",
            "##########\n# Loads\n##########\n1.5 2.5\n3.5 4.5\n",
            "# Created by Octave\n# name: A\n# type: matrix\n# rows: 2\n# columns: 2\n 1.5 2.5\n 3.5 4.5\n\n\n",
        ],
    );
    all_give(matrix, "4 1|0.5 3", &["4,1\n0.5,3\n"]);
    all_give(matrix, "0.5|0.05", &["0,5\n0,05\n"]);
    all_give(matrix, "0 1|1 0", &["0 1\n1 0\n", "0.0,1.0\n1.0,0.0\n", "a,b\n0,1\n1,0\n"]);
    all_give(matrix, "2 1 1|1 2 1|1 1 2", &["2,1,1\n1,2,1\n1,1,2\n"]);
    all_give(matrix, "0|0.5|1", &["0\n0.5\n1\n", "load\n0\n0.5\n1\n", "Last\n\"0\"\n\"0,5\"\n\"1\"\n"]);
    all_fail(
        matrix,
        &[
            ("1,5;2,5\n#N/A;4,5\n5,5;6,5\n", "line 2: \"#N/A\" in column 1"),
            ("1,5;2,5\n#NV;4,5\n5,5;6,5\n", "line 2: \"#NV\" in column 1"),
            ("#N/B;2,5\n3,5;4,5\n", "line 1: \"#N/B\" in column 1"),
            ("1,5;2,5\n########;########\n", "line 2"),
            ("1,5;2,5\n#¡VALOR!;4,5\n", "line 2"),
            ("1.5\n#Н/Д\n2.5\n", "line 2"),
            ("a,b,c\n,2,3\n4,5,6\n7,8,10\n", "line 2: column 1 (\"a\") is empty"),
            (",2,3\n4,5,6\n7,8,10\n", "line 1: column 1 is empty"),
            ("a,b,c\n1.5,2.5,\n3.5,4.5,\n", "line 2: column 3 (\"c\") is empty"),
            ("1.5,,2.5\n3.5,,4.5\n", "line 1: column 2 is empty"),
            ("1,2\r\n\r\n3,\r\n", "line 3: column 2 is empty"),
            ("1,2\n3,4,5\n", "line 2: this row has 3 cells, but the first has 2"),
            ("n/a,2\n3,4\n", "line 1: \"n/a\" in column 1"),
            ("1.5,2.5\n3.5,4.5\nTotal,7\n", "line 3: \"Total\""),
            ("share,load\n5%,2.5\n7%,4.5\n", "\"5%\" in column 1"),
            ("fixed,load\nTRUE,2.5\nFALSE,4.5\n", "\"TRUE\" in column 1"),
            ("1,234;5\n", "may group thousands"),
            ("1.234,5;2.000,5\n3,5;4,5\n", "line 1"),
            ("−1.5,−2\n3.5,4.5\n", "line 1"),
            ("5%,6%\n3.5,4.5\n", "line 1"),
            ("***** *****\n3.5 4.5\n", "line 1"),
            ("name,a\nx,1.5\n#2 well,2.5\ny,3.5\n", "line 3: this may be a comment"),
            ("a b\n1 5 7\n2 3 1\n3 8 9\n", "may name the rows (--header yes)"),
            ("0,3\n1,1\n2,4\n3,1\n4,9\n", "column 1 may be the rows' numbers"),
            ("(1,1) 4\n(2,1) 1\n", "MATLAB's display"),
            (
                "# name: A\n# type: matrix\n# rows: 3\n# columns: 1\n1.5\n2.5\n",
                "promises 3 rows, but the file has 2",
            ),
            ("load\nabout 1.5\n2.5\n", "line 2"),
            ("1.5x\n2.5\n", "line 1"),
            ("load\n\"\"\n2.5\n", "line 2: column 1 (\"load\") is empty"),
            ("part,load\nbeam,1.5\npier,2.5\nTotal,4\n", "the last row, \"Total\", may sum up the others"),
            ("Tag,a\n2020-01-01,1.5\n2020-01-02,2.5\nSumme,4\n", "may sum up"),
            ("\"a title\n1,2\n\"3\",4\n", "line 1: a quote opens here"),
            ("x,y\n", "no row"),
            ("", "no row"),
            ("one,2\n3,4\n", "line 1: this row may be names (--header yes) or data (--header no)"),
            ("0,1\n2,3\n3,2\n", "--header"),
            ("0\n1.5\n2.0\n", "--header"),
            ("name,2016,2017,2018\nAberdeen,2870,307,267\nBergen,282,286,295\n", "--header"),
            ("1,2,3,4\n0.5,2.5,1.5,3.5\n2.5,0.5,3.5,1.5\n", "--header"),
            ("Last\n1,5\n2,25\n3,75\n", "decimal commas (--header yes)"),
            ("1 30.5\n2 10.5\n3 0.5\n", "column 1 may be the rows' numbers or data"),
            ("id,b\n2,30.5\n1,10.5\n", "numbers the rows in another order"),
        ],
    );
    Ok(())
}

fn samples_are_read_or_refused() -> Result<()> {
    let body = "14.2,15.1,9.8\n13.7,15.9,10.4\n14.9,14.6,9.1\n";
    let labelled = |header: &str, labels: [&str; 3]| {
        header.to_owned()
            + &String::from_iter(body.lines().zip(labels).map(|(row, label)| format!("{label},{row}\n")))
    };
    let dates = ["2020-01-01", "2020-01-02", "2020-01-03"];
    all_give(
        samples,
        "14.2 15.1 9.8|13.7 15.9 10.4|14.9 14.6 9.1",
        &[
            body,
            &format!("40012,61230,85007\n{body}"),
            &format!("ID,NO,North Station\n{body}"),
            &format!("west,north,east\nK,K,K\n{body}"),
            &labelled("", dates),
            &labelled("time,a,b,c\n", dates),
            &labelled("time,0.0,0.5,1.0\n", dates),
            &labelled("site,a,b,c\ndate,,,\n", dates),
            &labelled("Datum,40012,61230,85007\n", ["1.1.2020", "2.1.2020", "3.1.2020"]),
            &labelled(",7,3,5\n", ["2020-01-01 06:00", "2020-01-01 12:00", "2020-01-01 18:00"]),
            &labelled("year,month,a,b,c\n", ["1990,1", "1990,2", "1990,3"]),
            &labelled("year,40012,61230,85007\n", ["1990", "1991", "1992"]),
            &labelled("time,a,b,c\n", ["0.5", "1", "1.5"]),
        ],
    );
    all_give(samples, "0.5 1.5 2.5 3.5", &["0,1,2,3\n0.5,1.5,2.5,3.5\n", "1,2,3,4\n0.5,1.5,2.5,3.5\n"]);
    all_give(samples, "NaN NaN|1.5 2.5", &["date,a,b\n2020-01-01,,\n2020-01-02,1.5,2.5\n"]);
    all_give(samples, "NaN 2 3|4 5 6|7 8 10", &["a,b,c\n,2,3\n4,5,6\n7,8,10\n,,\n"]);
    all_give(samples, "0 0 0|0.5 1.5 2.5", &["0,0,0\n0.5,1.5,2.5\n"]);
    all_fail(
        samples,
        &[
            (&format!("14,15,10\n{body}"), "--header"),
            (&format!("0,1,2\n{body}"), "--header"),
            ("1,2,3,4\n5,6,7,8\n", "--header"),
            (&format!("260,235,280\n{}", "98,106,85\n79,130,84\n".repeat(10)), "--header"),
            (&format!("0.5,1.0,10.0\n{}", "10.28,9.93,9.44\n8.47,7.86,10.06\n".repeat(10)), "--header"),
            ("NO,SE\n12,15\n7,11\n", "column 1 (\"NO\") may be labels or data"),
            (&labelled("YR,MO,a,b,c\n", ["1990,1", "1990,2", "1990,3"]), "column 2 (\"MO\")"),
            (&labelled("Datum,7,3,5\n", dates), "--header"),
            (
                &labelled("Jahr,a,b,c\n", ["1990", "1991", "1995"]),
                "column 1 (\"Jahr\") may be the rows' numbers or data",
            ),
            (&labelled("", ["20200130", "20200131", "20200201"]), "--columns"),
            ("a,b,id\n1.5,2.5,7\n", "column 3 (\"id\") may be labels or data"),
        ],
    );
    Ok(())
}

fn gaps_keep_their_rows() -> Result<()> {
    for gap in ["", "NaN", "NA", "n/a", "#NV", "########"] {
        for header in ["", "a;b;c\n"] {
            let text = format!("{header}{gap};2,5;3,5\n{gap};{gap};{gap}\n\n4,5;{gap};{gap}\n");
            all_give(gappy, "NaN 2.5 3.5|NaN NaN NaN|4.5 NaN NaN", &[&text]);
        }
    }
    all_give(
        gappy,
        "NaN NaN NaN|1.5 2.5 NaN",
        &[",,\n1.5,2.5,\n", "day,a,b,c\n2020-01-01,,,\n2020-01-02,1.5,2.5,\n"],
    );
    all_give(gappy, "NaN 1.5 NaN|NaN 2.5 NaN", &[",1.5,\n,2.5,\n", "a,b,c\n,1.5,\n,2.5,\n"]);
    all_give(gappy, "NaN NaN NaN", &[",,\n", "a,b,c\n,,\n", "NA,NA,NA\n"]);
    all_give(
        gappy,
        "NaN 2.5 3|NaN NaN NaN",
        &["a\tb\tc\n\t2.5\t3\n\t\t\n", "#N/A,2.5,3\n#N/A,,\n", "NO,SE,DK\n,2.5,3\n,,\n"],
    );
    all_fail(
        gappy,
        &[
            ("a,b,c\nabout 1.5,,3.5\n4.5,,6.5\n", "line 2: \"about 1.5\""),
            ("1.5,2.5,3.5\n4.5,5.5\n", "line 2"),
        ],
    );
    Ok(())
}

fn locations_are_read_or_refused() -> Result<()> {
    let headers = "lat,lon|Latitude (°N),Longitude (°E)|lat_deg,lon_deg|decimalLatitude,decimalLongitude|station_lat,station_lon\
        |nav_lat,nav_lon|XLAT,XLONG|# lat,lon|latitude,longitude\ndegrees_north,degrees_east";
    for header in headers.split('|') {
        all_give(sphere, "10 60|40 60|10 80", &[&format!("{header}\n60,10\n60,40\n80,10\n")]);
    }
    all_give(
        sphere,
        "10.5 60|40 61.5",
        &[
            "10.5,60\n40,61.5\n",
            "X,Y\n10.5,60\n40,61.5\n",
            "\"\",\"V1\",\"V2\"\n\"1\",10.5,60\n\"2\",40,61.5\n",
            "# lat lon\n60 10.5\n61.5 40\n",
            "# lat lon\n# deg deg\n60,10.5\n61.5,40\n",
            "name,lat,lon,elevation\n\"Oslo; Blindern\",60,10.5,94\n\"St. Olaf, East\",61.5,40,\n",
        ],
    );
    for id in ["id", "FID", "OBJECTID", "Unnamed: 0", "gid", "stn", "site_id", "Station Name", "#", ""] {
        all_give(plane, "0 0|1 0|0.4 0.1", &[&format!("{id},x,y\n10,0,0\n500,1,0\n990,0.4,0.1\n")]);
    }
    all_give(
        plane,
        "1 0.5|2 0.7|3 0.1",
        &["1,0.5\n2,0.7\n3,0.1\n", "s,t\n1,0.5\n2,0.7\n3,0.1\n", "x,y,town\n1,0.5,A\n2,0.7,B\n3,0.1,C\n"],
    );
    all_give(plane, "1 0.5 4|2 0.7 5|3 0.1 6", &["x,y,z\n1,0.5,4\n2,0.7,5\n3,0.1,6\n"]);
    all_fail(
        sphere,
        &[
            ("Breite,Länge\n60,10\n61,40\n", "--columns LON,LAT"),
            ("y,x\n60,10\n61,40\n", "--columns LON,LAT"),
            ("lat lon\n60.5,10\n61,40\n", "puts the latitude first"),
            ("# lat (deg) lon (deg)\n60 10\n61 40\n", "puts the latitude first"),
            ("Latitude (deg) Longitude (deg)\n60 10\n61 40\n", "line 3: the names do not fit"),
        ],
    );
    all_fail(
        plane,
        &[
            ("kennung,x,y\n10,0,0\n5,1,0\n", "column 1 (\"kennung\") may be a coordinate or not"),
            ("x,y,value\n0,0,1.5\n1,0,2.5\n", "column 3 (\"value\") may be a coordinate or not"),
            ("x,y,lon,lat\n0,0,1.5,2\n1,0,2.5,3\n", "--columns"),
            ("x,y,wind_x\n0,0,1.5\n1,0,2.5\n", "wind_x"),
            ("1,0.5,0.5\n2,1.5,0.5\n3,0.5,0.7\n", "column 1 may be the rows' numbers or data"),
            ("name,x,y\nOslo,1,2\nRome,3,\n", "line 3: column 3 (\"y\") is empty"),
            ("name,x,y\nOslo,1\nRome,3,4\n", "line 2: column 3 (\"y\") is empty"),
            ("name,x,y\nOslo,1,x\nRome,3,4\n", "line 2: \"x\" in column 3"),
            ("name,x,y\nOslo,1,2\nRome,7,3,4\n", "line 3: the names do not fit"),
        ],
    );
    Ok(())
}

fn locations_go_to_their_names() -> Result<()> {
    let matched = |reader: &Reader, header: &str, locations: &str| {
        let samples = saved(&format!("{header}\n0.5,1.5,2.5\n1.5,0.5,3.5\n"), |path| {
            Reader::default().header(true).samples(path)
        })?;
        let mut file = saved(locations, |path| reader.locations(path, false))?;
        show_file(file.match_sites(&samples).map(|()| file))
    };
    let (plain, named) = (&Reader::default(), "station,x,y\nnorth,0,9\neast,9,0\nwest,-9,0\n");
    for (header, locations) in [
        ("west,north,east", named),
        ("West,NORTH,east", "north,0,9\neast,9,0\nsouth,0,-9\nwest,-9,0\n"),
        ("007,40012,61230", "name,id,x,y\nA,40012,0,9\nB,61230,9,0\nC,7,-9,0\n"),
        ("0,1,2", "id,x,y\n1,0,9\n2,9,0\n0,-9,0\n"),
        ("V1,V2,V3", "station,x,y\nwest,-9,0\nnorth,0,9\neast,9,0\n"),
        ("De.Bilt,Den.Helder,Vlissingen", "name,x,y\nDen Helder,0,9\nVlissingen,9,0\nDe Bilt,-9,0\n"),
        ("X7,X12,X3", "id,x,y\n12,0,9\n3,9,0\n7,-9,0\n"),
        ("a,b,c", "x,y,country\n-9,0,Chile\n0,9,Peru\n9,0,Cuba\n"),
        ("a,b,c", ",x,y\n0,-9,0\n1,0,9\n2,9,0\n"),
    ] {
        assert_eq!(matched(plain, header, locations)?, "-9 0|0 9|9 0", "{header}");
    }
    assert_fails(matched(plain, "west,north,est", named), "\"est\" is not the name of exactly one location");
    let (chosen, unnamed) = (&plain.clone().columns(["x", "y"]), "WMO,x,y\n102,0,9\n103,9,0\n101,-9,0\n");
    assert_eq!(matched(chosen, "101,102,103", unnamed)?, "-9 0|0 9|9 0");
    assert_eq!(matched(chosen, "a,b,c", unnamed)?, "0 9|9 0|-9 0");
    assert_fails(matched(plain, "s1,s2,s3", "station,x,y\ns3,0,9\ns1,9,0\nt2,-9,0\n"), "\"s2\"");
    assert_fails(matched(plain, "west,west,east", named), "\"west\"");
    assert_fails(
        matched(plain, "V1,V2,V3", "id,x,y\n1,0,9\n2,9,0\n0,-9,0\n"),
        "numbers the rows in another order",
    );
    assert_eq!(
        matched(&plain.clone().header(false).columns(["2-"]), "west,north,est", named)?,
        "0 9|9 0|-9 0"
    );
    Ok(())
}

fn features_go_to_their_ids() -> Result<()> {
    all_give(
        features,
        "0.5|10.5|20.5",
        &[
            "node,x\n2,20.5\n0,0.5\n1,10.5\n",
            "x,node\n20.5,2\n0.5,0\n10.5,1\n",
            ",id,x\n0,2,20.5\n1,0,0.5\n2,1,10.5\n",
            "\"\",\"x\"\n\"1\",0.5\n\"2\",10.5\n\"3\",20.5\n",
        ],
    );
    all_fail(
        features,
        &[
            ("node,x\n1,0.5\n2,10.5\n3,20.5\n", "must hold each id from 0 to 2 once"),
            ("node,x\n0,0.5\n0,10.5\n", "must hold each id"),
            ("node,x\n1,0.5\n,10.5\n", "must hold each id"),
            (",x\n2,20.5\n0,0.5\n1,10.5\n", "numbers the rows in another order"),
            ("year,cited\n2001,5\n1999,7\n", "column 1 (\"year\") may be labels or data"),
            ("type_a,type_b,age\n1,0,30\n0,1,40\n", "type_a"),
            ("row,x\n3,0.5\n0,1.5\n2,2.5\n1,3.5\n", "may be the rows' numbers"),
            ("source,target,w\n0,1,0.5\n1,2,0.7\n", "--columns"),
        ],
    );
    Ok(())
}

fn edges_are_read_or_refused() -> Result<()> {
    all_give(
        edges,
        "2 1|0 1|1 0",
        &[
            "\"V1\" \"V2\"\n\"1\" 2 1\n\"2\" 0 1\n\"3\" 1 0\n",
            "\"from\" \"to\"\n\"1\" 2 1\n\"2\" 0 1\n\"3\" 1 0\n",
            "id,u,v\n0,2,1\n1,0,1\n2,1,0\n",
            "destination,origin\n1,2\n1,0\n0,1\n",
            "receiver,sender\n1,2\n1,0\n0,1\n",
            "dest_code,origin_code\n1,2\n1,0\n0,1\n",
            "Source,Target,Type,Id,Label,timeset\n2,1,Directed,0,,\n0,1,Directed,1,,\n1,0,Directed,2,,\n",
            "user_id,item_id,date\n2,1,2020-01-01\n0,1,2020-01-02\n1,0,2020-01-03\n",
            "Citations\n2,1\n0,1\n1,0\n",
            "2 1 {}\n0 1 {}\n1 0 {}\n",
        ],
    );
    all_give(
        edges,
        "0 1|1 2",
        &["0 1\n1 2\n", "# FromNodeId\tToNodeId\n0\t1\n1\t2\n", "src,dst\n0,1\n1,2\n"],
    );
    all_give(
        edges,
        "2 1 2.5|0 1 4",
        &[
            "2 1 {'weight': 2.5}\n0 1 {'weight': 4}\n",
            "2 1 {'color': 'red', 'weight': np.float64(2.5)}\n0 1 {'weight': 4, 'color': 'blue'}\n",
            "2,1,{'weight': 2.5, 'a': 1}\n0,1,{'weight': 4, 'a': 1}\n",
            "# Weighted edge list\n2 1 2.5\n0 1 4\n",
            "# name: A\n# type: sparse matrix\n# nnz: 2\n# rows: 3\n# columns: 3\n2 3 2.5\n2 1 4\n",
        ],
    );
    all_fail(
        edges,
        &[
            ("0,1\n2,3\n3,2\n", "--header"),
            ("0 1 1136073600\n1 2 1136160000\n", "times (--columns 1,2) or weights (--columns 1,2,3)"),
            ("source,target,cost\n0,1,2.5\n", "column 3 (\"cost\") may be a weight"),
            ("from,to,travel_time\n0,1,2.5\n", "may be a weight"),
            ("node,neighbor,dist_to\n0,1,2\n1,2,0\n", "--columns"),
            ("tail,head\n0,1\n", "either end"),
            ("0 1 {'weight': 2.5}\n1 2 {}\n", "line 2: column 3 is empty"),
            ("1 0 {}\n1 2 {'weight': 2.5}\n", "line 2: this row has 3 cells, but the first has 2"),
            ("0 1 {'cost': 2.5}\n", "line 1: \"{'cost': 2.5}\" in column 3 is not a number"),
            ("from to\n1 0 1\n2 1 2\n", "--header"),
        ],
    );
    Ok(())
}

fn entries_are_read_or_refused() -> Result<()> {
    let (octave, entries) = (
        "# name: K\n# type: sparse matrix\n# nnz: 4\n# rows: 2\n# columns: 2\n",
        "1 1 5\n2 1 -2\n1 2 -3\n2 2 6\n",
    );
    let named = [
        &format!("# Created by Octave 9\n{octave}{entries}\n\n"),
        "i,j,x\n1,1,5\n2,1,-2\n1,2,-3\n2,2,6\n",
        "\"\",\"i\",\"j\",\"x\"\n\"1\",1,1,5\n\"2\",2,1,-2\n\"3\",1,2,-3\n\"4\",2,2,6\n",
        "\"i\" \"j\" \"x\"\n\"1\" 1 1 5\n\"2\" 2 1 -2\n\"3\" 1 2 -3\n\"4\" 2 2 6\n",
        "data,col,row\n2,0,0\n3,0,0\n-2,0,1\n-3,1,0\n6,1,1\n",
        "row_id,col_id,value\n0,0,5\n1,0,-2\n0,1,-3\n1,1,6\n",
    ];
    all_give(matrix, "5 -3|-2 6", &named);
    let unnamed = [
        entries,
        &entries.replace(' ', ","),
        &format!("{entries}2 2 0\n"),
        "1 1 2\n2 1 -2\n1 1 3\n1 2 -3\n2 2 6\n",
        &entries.replace("1 ", "1.0000000e+00 "),
    ];
    all_give(square, "5 -3|-2 6", &unnamed);
    all_fail(matrix, &unnamed.map(|text| (text, "--columns row,column,value")));
    all_give(square, "1 1 5|2 1 -2|1 2 -3|2 2 6", &[&entries.replace(' ', ".0 ")]);
    all_give(square, "5 -3 0|-2 6 0|0 0 0", &[&(octave.replace(": 2", ": 3") + entries)]);
    all_fail(
        square,
        &[
            ("1 1 4\n2 2 5\n3 3 6\n", "--columns 1-3"),
            (&format!("3 3 4\n{entries}"), "may give the size"),
            (&format!("{octave}1 1 5\n"), "promises 4 entries, but the file has 1"),
            (&format!("{octave}{entries}\n# name: b\n# type: scalar\n"), "line 11: a second variable"),
            (&format!("{octave}1 3 5\n"), "line 6: 3 in column 2 is not an index from 1 to 2"),
            ("# name: D\n# type: diagonal matrix\n# rows: 2\n# columns: 2\n1\n2\n", "diagonal matrix"),
            ("i,j,x\n1,1.5,5\n", "line 2: 1.5 in column 2"),
            ("i,j,x\n", "lists no entries"),
        ],
    );
    for text in [
        &(octave.replace("sparse", "sparse complex").replace('4', "1") + "2 2 (4,-1)\n"),
        "row col real imag\n2 2 4 -1\n",
    ] {
        let a = saved(text, |path| io::read_dense::<spargo::Complex64>(path))?;
        assert_eq!((a.shape(), a.get(1, 1)?), ((2, 2), spargo::Complex64::new(4.0, -1.0)));
    }
    Ok(())
}

fn the_flags_settle_each_doubt() -> Result<()> {
    for (read, text, header, columns, expected) in [
        (edges as Read, "0,1\n2,3\n", Some(true), "", "2 3"),
        (edges, "0,1\n2,3\n", Some(false), "", "0 1|2 3"),
        (edges, "0 1 1136073600\n", None, "1,2", "0 1"),
        (edges, "0 1 1136073600\n", None, "1,2,3", "0 1 1136073600"),
        (edges, "0 1 1136073600\n", None, "target,source,time", "1 0"),
        (edges, "source,target,cost\n0,1,2.5\n", None, "source,target,Cost", "0 1 2.5"),
        (matrix, "Last\n1,5\n2\n3,75\n", Some(true), "", "1.5|2|3.75"),
        (matrix, "Last\n1,5\n3,75\n", Some(false), "", "1 5|3 75"),
        (matrix, "0.5,1.5\n2.5,3.5\n", Some(true), "", "2.5 3.5"),
        (matrix, "1 1 4\n2 2 5\n3 3 6\n", Some(false), "row,column,value", "4 0 0|0 5 0|0 0 6"),
        (matrix, "1 1 4\n2 2 5\n3 3 6\n", None, "1-3", "1 1 4|2 2 5|3 3 6"),
        (matrix, ",r,c,v\n0,0,0,4\n1,1,1,3\n", Some(false), "id,row,column,value", "4 0|0 3"),
        (edges, "from to\n1 2 1\n2 0 1\n", Some(true), "", "2 1|0 1"),
        (matrix, "1 30.5 2\n2 10.5 3\n3 0.5 4\n", None, "2-", "30.5 2|10.5 3|0.5 4"),
        (matrix, "id,b\n2,30.5\n1,10.5\n", Some(false), "2", "30.5|10.5"),
        (matrix, ",0\n1,30.5\n0,10.5\n", Some(false), "2", "30.5|10.5"),
        (features, "x,node\n20.5,1\n0.5,0\n", None, "x", "0.5|20.5"),
        (sphere, "Breite,Länge\n60,10\n", None, "länge,breite", "10 60"),
        (sphere, "60,10\n", None, "lat,lon", "10 60"),
    ] {
        let reader = Reader::default().columns(columns.split_terminator(','));
        assert_eq!(read(&header.into_iter().fold(reader, Reader::header), text)?, expected, "{text:?}");
    }
    let lenient = Reader::default().header_if_unclear(true);
    assert_eq!([matrix(&lenient, "0,1\n2,3\n")?, matrix(&lenient, "5,1\n2,3\n")?], ["2 3", "5 1|2 3"]);
    assert_fails(matrix(&Reader::default().columns(["z"]), "x,y\n1,2\n"), "no column \"z\"");
    assert_fails(matrix(&Reader::default().columns(["2-3"]), "1,2\n"), "no column \"2-3\"");
    Ok(())
}
